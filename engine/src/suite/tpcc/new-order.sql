\set customer ((random(0, 1023) | random(1, 3000)) + 259) % 3000 + 1
\set count random(5, 15)
\set is_mistaken random(1, 100) = 1
{draw the items}
BEGIN;
SELECT (new_order(:home, :district, :customer, :count, ARRAY[{each item}]::int[], ARRAY[{each supplier}]::int[], ARRAY[{each quantity}]::int[]) IS NOT NULL)::int AS is_valid \gset
\if :is_valid
COMMIT;
\else
ROLLBACK;
\endif
