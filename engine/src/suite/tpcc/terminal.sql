\if :think_time > 0
\set pause int(:think_time * 1000000 * ({keying} - {thinking} * ln(random(45, 1000000) / 1000000.0)))
\sleep :pause us
\endif
\set home :client_id % :scale + 1
\set district random(1, 10)
