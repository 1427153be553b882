-- The consistency conditions, by their usual numbers. The eleventh holds only until the first delivery. Orders up to 2100
-- were loaded as delivered and worth nothing, and no transaction changes them, so their lines are only counted.
SET LOCAL work_mem = '64MB'; SET LOCAL enable_nestloop = off;
WITH lines AS (
    SELECT ol_w_id AS w, ol_d_id AS d, ol_o_id AS id, count(*) AS count, count(ol_delivery_d) AS delivered,
           sum(CASE WHEN ol_delivery_d IS NOT NULL THEN ol_amount END) AS amount
    FROM order_line WHERE ol_o_id > 2100 GROUP BY 1, 2, 3
), recent AS (
    SELECT o.*, lines.*, no_o_id FROM (SELECT * FROM orders WHERE o_id > 2100) o
    FULL JOIN lines ON (w, d, id) = (o_w_id, o_d_id, o_id)
    FULL JOIN new_order ON (no_w_id, no_d_id, no_o_id) = (o_w_id, o_d_id, o_id)
), districts AS (
    SELECT * FROM district
    LEFT JOIN (SELECT o_w_id, o_d_id, max(o_id) AS newest, sum(o_ol_cnt) AS counted FROM orders GROUP BY 1, 2) o
        ON (o_w_id, o_d_id) = (d_w_id, d_id)
    LEFT JOIN (SELECT no_w_id, no_d_id, min(no_o_id) AS first_new, max(no_o_id) AS last_new, count(*) AS waiting FROM new_order GROUP BY 1, 2) n
        ON (no_w_id, no_d_id) = (d_w_id, d_id)
    LEFT JOIN (SELECT ol_w_id, ol_d_id, count(*) AS lines FROM order_line GROUP BY 1, 2) l ON (ol_w_id, ol_d_id) = (d_w_id, d_id)
    LEFT JOIN (SELECT h_w_id, h_d_id, sum(h_amount) AS paid FROM history GROUP BY 1, 2) h ON (h_w_id, h_d_id) = (d_w_id, d_id)
), warehouses AS (
    SELECT w_ytd, sum(d_ytd) AS of_districts, sum(paid) AS paid FROM warehouse LEFT JOIN districts ON d_w_id = w_id GROUP BY w_id, w_ytd
), customers AS (
    SELECT c_balance, c_ytd_payment, coalesce(delivered, 0) AS delivered, paid FROM customer
    LEFT JOIN (SELECT w, d, o_c_id, sum(amount) AS delivered FROM recent GROUP BY 1, 2, 3) r ON (w, d, o_c_id) = (c_w_id, c_d_id, c_id)
    LEFT JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) AS paid FROM history GROUP BY 1, 2, 3) h
        ON (h_c_w_id, h_c_d_id, h_c_id) = (c_w_id, c_d_id, c_id)
)
SELECT '1, that a warehouse''s takings are its districts''' FROM warehouses WHERE w_ytd IS DISTINCT FROM of_districts
UNION SELECT '2, that a district''s next order follows its newest' FROM districts
    WHERE d_next_o_id - 1 IS DISTINCT FROM newest OR newest <> last_new
UNION SELECT '3, that new orders have no gaps' FROM districts WHERE last_new - first_new + 1 <> waiting
UNION SELECT '4, that a district has the lines that its orders count' FROM districts WHERE counted IS DISTINCT FROM lines
UNION SELECT '5, that just the new orders lack a carrier' FROM recent WHERE (o_id IS NOT NULL AND o_carrier_id IS NULL) <> (no_o_id IS NOT NULL)
UNION SELECT '6, that an order has the lines that it counts' FROM recent WHERE o_ol_cnt IS DISTINCT FROM count
UNION SELECT '7, that just the lines of a delivered order have a date' FROM recent
    WHERE delivered <> CASE WHEN o_carrier_id IS NULL THEN 0 ELSE count END
UNION SELECT '8, that a warehouse''s takings are its payments' FROM warehouses WHERE w_ytd IS DISTINCT FROM paid
UNION SELECT '9, that a district''s takings are its payments' FROM districts WHERE d_ytd IS DISTINCT FROM paid
UNION SELECT '10, that a balance is what was delivered less what was paid' FROM customers WHERE c_balance IS DISTINCT FROM delivered - paid
UNION SELECT '12, that a balance and the payments come to what was delivered' FROM customers
    WHERE c_balance + c_ytd_payment IS DISTINCT FROM delivered
ORDER BY 1
