-- A pipeline that is sometimes aborted, with results larger than a socket's buffer.
\set n random(0, 2)
\startpipeline
INSERT INTO log VALUES ('first ' || :n);
\syncpipeline
\if :n = 0
  DO $$ BEGIN RAISE deadlock_detected; END $$;
\endif
INSERT INTO log VALUES ('second ' || length(repeat('x', 100000 * :n)));
SELECT repeat('y', 300000);
\endpipeline
