-- Conditionals, captures, sleeps, the shell, and a transaction that loses a race.
\set n random(1, 6)
\if :n = 1
  \sleep 100 us
  \sleep :n ms
  \shell test :n = 1
  INSERT INTO log VALUES ($q$one; \two$q$ || E'\';' /* ; /* nested ; */ \n */);
\elif :n < 4
  \if :n = 2
    SELECT :n::int * 10 AS tens, NULL AS nothing \gset got_
  \else
    SELECT g AS tens FROM generate_series(1, 3) g \aset got_
  \endif
  INSERT INTO log VALUES ((:got_tens)::text);
\elif random(0, 1)
  \setshell echoed echo :n
  INSERT INTO log VALUES ((:echoed)::text);
\else
  BEGIN;
  INSERT INTO log VALUES ('rolled back');
  DO $$ BEGIN RAISE serialization_failure; END $$;
  COMMIT;
\endif
