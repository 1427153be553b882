\set item# CASE WHEN # = :count AND :is_mistaken THEN 100001 ELSE ((random(0, 8191) | random(1, 100000)) + 7911) % 100000 + 1 END
\set supplier# CASE WHEN :scale > 1 AND random(1, 100) = 1 THEN (:home + random(0, :scale - 2)) % :scale + 1 ELSE :home END
\set quantity# random(1, 10)
