-- A shop with several owners, views, partitions and contrib extensions. :size is in thousands of orders.
CREATE ROLE shop_owner; CREATE ROLE analyst; CREATE ROLE web;
CREATE EXTENSION pg_trgm; CREATE EXTENSION hstore;
CREATE SCHEMA shop AUTHORIZATION shop_owner;
CREATE SCHEMA reports AUTHORIZATION analyst;
ALTER DATABASE pgversus SET search_path = shop, public;

SET ROLE shop_owner;
SET search_path = shop, public;
CREATE TABLE customers (id serial PRIMARY KEY, name text NOT NULL, email text UNIQUE, town text, joined date, tags hstore);
CREATE TABLE products (id serial PRIMARY KEY, name text, category int, price numeric(8, 2), details jsonb);
CREATE TABLE orders (id bigserial PRIMARY KEY, customer int REFERENCES customers, made timestamptz, state text);
CREATE TABLE items (order_id bigint REFERENCES orders, product int REFERENCES products, amount int, PRIMARY KEY (order_id, product));
CREATE TABLE events (at date, kind int, customer int) PARTITION BY RANGE (at);
CREATE TABLE events_2024 PARTITION OF events FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
CREATE TABLE events_2025 PARTITION OF events FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');

INSERT INTO customers (name, email, town, joined, tags)
SELECT (ARRAY['Émile', 'zoë', 'Ada', 'bo'])[n % 4 + 1] || ' ' || left(md5(n::text), 8), n || '@example.invalid',
       (ARRAY['Köln', 'Århus', 'lyon', 'Zürich', 'York'])[n % 5 + 1], date '2020-01-01' + n % 1500, hstore('tier', (n % 3)::text)
FROM generate_series(1, :size * 100) n;
INSERT INTO products (name, category, price, details)
SELECT 'item ' || md5(n::text), n % 40, n * 37 % 9000 / 100.0 + 1, jsonb_build_object('colour', n % 12, 'sizes', ARRAY[n % 5, n % 7])
FROM generate_series(1, 2000) n;
INSERT INTO orders (customer, made, state)
SELECT n::bigint * 7919 % (:size * 100) + 1, timestamptz '2024-01-01 00:00+00' + n * interval '700 days' / (:size * 1000),
       (ARRAY['paid', 'paid', 'sent', 'open'])[n % 4 + 1]
FROM generate_series(1, :size * 1000) n;
INSERT INTO items SELECT id, (id * 31 + line * 401) % 2000 + 1, line FROM orders, generate_series(1, 3) line;
INSERT INTO events SELECT date '2024-01-01' + n % 730, n % 9, n % (:size * 100) + 1 FROM generate_series(1, :size * 1000) n;

CREATE INDEX ON orders (customer); CREATE INDEX ON orders (made); CREATE INDEX ON items (product);
CREATE INDEX ON customers (name); CREATE INDEX ON customers USING gin (name gin_trgm_ops);
CREATE INDEX ON products USING gin (details); CREATE INDEX ON events (customer);
CREATE VIEW order_totals AS
SELECT o.id, o.customer, o.made, sum(i.amount * p.price) AS total
FROM orders o JOIN items i ON i.order_id = o.id JOIN products p ON p.id = i.product GROUP BY o.id;
CREATE FUNCTION close_order(bigint) RETURNS bigint LANGUAGE sql AS $$
UPDATE shop.orders SET state = 'sent' WHERE id = $1 RETURNING id $$;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON orders TO web USING (state <> 'open');
GRANT USAGE ON SCHEMA shop TO analyst, web;
GRANT SELECT ON ALL TABLES IN SCHEMA shop TO analyst, web;

SET ROLE analyst;
CREATE MATERIALIZED VIEW reports.towns AS SELECT town, count(*) AS customers FROM customers GROUP BY town;
