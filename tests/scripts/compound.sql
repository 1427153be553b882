-- Several statements in one message, which only the simple protocol takes.
\set n random(1, 9)
SELECT :n AS first \; SELECT 1 AS none WHERE false \; SELECT :n * 2 AS second \aset
SELECT 0 AS unused \; SELECT :first + :second AS third \gset
INSERT INTO log VALUES (':first :second :third :undefined') \; INSERT INTO log VALUES ('12\:30');
