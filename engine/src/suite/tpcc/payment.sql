\if :scale > 1 AND random(1, 100) > 85
\set its_warehouse (:home + random(0, :scale - 2)) % :scale + 1
\set its_district random(1, 10)
\else
\set its_warehouse :home
\set its_district :district
\endif
{draw the customer}
\set cents random(100, 500000)
SELECT payment(:home, :district, :its_warehouse, :its_district, :customer, :name, :cents);
