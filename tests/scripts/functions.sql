-- Every function and operator. Needs -D given=NUMBER and a table log (entry text).
\set a random(1, 1000000) + random_gaussian(1, 1000, 2.5) * random_exponential(1, 50, 3)
\set b hash(:a) # hash_fnv1a(:a, 7) # hash_murmur2(:a, :given) # permute(random_zipfian(1, 1000, 1.2), 1000)
\set c sqrt(:a) / pi() + :client_id + :scale + :given + ln(:a) * exp(0.5) - pow(:a, 0.3) + power(2, -3)
\set d abs(500000 - :a) + abs(-1.5) + int(:c) + double(:a) / 7 + mod(:a, -13) + :b % 1000 + debug(-:a / 3)
\set e least(:a, :b, 12) + greatest(:a, :c, 1e5) + permute(:b, 9223372036854775797, :a) / 1000
\set f (:a | 255 & :b) + (~:a >> 3) + (1 << random(0, 40)) + \
       (-9223372036854775808 + 9223372036854775807)
\set g :a > random(1, 1000000) AND NOT :b <= random(-5, 5) OR :c >= :d AND :a <> 3 AND :a != 4
\set h CASE WHEN :g IS TRUE THEN :a WHEN :a % 3 = 0 THEN .5 WHEN :g IS NOT FALSE THEN 1. END
\set i :h IS NULL OR (:h NOTNULL AND :h < 1) OR (NULL + 1) ISNULL IS FALSE
INSERT INTO log VALUES (concat_ws(' ', (:client_id)::text, (:a)::text, (:b)::text, (:c)::text, (:d)::text, (:e)::text,
  (:f)::text, (:g)::text, (:h)::text, (:i)::text, (:default_seed)::text, (:random_seed)::text, (:given)::text));
