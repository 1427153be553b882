\if random(1, 100) <= 60
\set customer 0
\set name ((random(0, 255) | random(0, 999)) + 223) % 1000
\else
\set customer ((random(0, 1023) | random(1, 3000)) + 259) % 3000 + 1
\set name 0
\endif
