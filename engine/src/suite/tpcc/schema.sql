CREATE TABLE warehouse (
    w_id int, w_name varchar(10), w_street_1 varchar(20), w_street_2 varchar(20), w_city varchar(20), w_state char(2),
    w_zip char(9), w_tax numeric(4, 4), w_ytd numeric(12, 2));
CREATE TABLE district (
    d_w_id int, d_id int, d_name varchar(10), d_street_1 varchar(20), d_street_2 varchar(20), d_city varchar(20),
    d_state char(2), d_zip char(9), d_tax numeric(4, 4), d_ytd numeric(12, 2), d_next_o_id int);
CREATE TABLE customer (
    c_w_id int, c_d_id int, c_id int, c_first varchar(16), c_middle char(2), c_last varchar(16), c_street_1 varchar(20),
    c_street_2 varchar(20), c_city varchar(20), c_state char(2), c_zip char(9), c_phone char(16), c_since timestamp,
    c_credit char(2), c_credit_lim numeric(12, 2), c_discount numeric(4, 4), c_balance numeric(12, 2),
    c_ytd_payment numeric(12, 2), c_payment_cnt int, c_delivery_cnt int, c_data varchar(500));
CREATE TABLE history (
    h_c_id int, h_c_d_id int, h_c_w_id int, h_d_id int, h_w_id int, h_date timestamp, h_amount numeric(6, 2), h_data varchar(24));
CREATE TABLE orders (
    o_w_id int, o_d_id int, o_id int, o_c_id int, o_entry_d timestamp, o_carrier_id int, o_ol_cnt int, o_all_local int);
CREATE TABLE new_order (no_w_id int, no_d_id int, no_o_id int);
CREATE TABLE order_line (
    ol_w_id int, ol_d_id int, ol_o_id int, ol_number int, ol_i_id int, ol_supply_w_id int, ol_delivery_d timestamp,
    ol_quantity int, ol_amount numeric(6, 2), ol_dist_info char(24));
CREATE TABLE item (i_id int, i_im_id int, i_name varchar(24), i_price numeric(5, 2), i_data varchar(50));
CREATE TABLE stock (
    s_w_id int, s_i_id int, s_quantity int, s_dist_01 char(24), s_dist_02 char(24), s_dist_03 char(24), s_dist_04 char(24),
    s_dist_05 char(24), s_dist_06 char(24), s_dist_07 char(24), s_dist_08 char(24), s_dist_09 char(24), s_dist_10 char(24),
    s_ytd int, s_order_cnt int, s_remote_cnt int, s_data varchar(50));

-- With an id of 0, it is the middle one of those whose last name has this number.
CREATE FUNCTION find_customer(w int, d int, id int, name int) RETURNS int LANGUAGE plpgsql STABLE AS $$
DECLARE
    syllables CONSTANT text[] := '{BAR,OUGHT,ABLE,PRI,PRES,ESE,ANTI,CALLY,ATION,EING}';
    last_name text;
    namesakes int[];
BEGIN
    IF id > 0 THEN RETURN id; END IF;
    last_name := syllables[name / 100 + 1] || syllables[name / 10 % 10 + 1] || syllables[name % 10 + 1];
    namesakes := ARRAY(SELECT c_id FROM customer WHERE c_w_id = w AND c_d_id = d AND c_last = last_name ORDER BY c_first);
    RETURN namesakes[(array_length(namesakes, 1) + 1) / 2];
END $$;

-- Returns the order's total. NULL means that an item does not exist, and the caller is to roll back.
CREATE FUNCTION new_order(w int, d int, c int, lines int, items int[], suppliers int[], quantities int[])
RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    warehouse_tax numeric; district_tax numeric; discount numeric; last_name text; credit text;
    id int; line record; price numeric; item_name text; item_data text; stock_data text; district_info text;
    total numeric := 0;
BEGIN
    SELECT w_tax, c_discount, c_last, c_credit INTO STRICT warehouse_tax, discount, last_name, credit
        FROM warehouse, customer WHERE w_id = w AND c_w_id = w AND c_d_id = d AND c_id = c;
    UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = w AND d_id = d
        RETURNING d_next_o_id - 1, d_tax INTO STRICT id, district_tax;
    INSERT INTO orders VALUES (w, d, id, c, localtimestamp, NULL, lines, (w = ALL (suppliers[1:lines]))::int);
    INSERT INTO new_order VALUES (w, d, id);
    -- In one order for all, so that two orders never wait for each other's stock.
    FOR line IN SELECT n, items[n] AS item, suppliers[n] AS supplier, quantities[n] AS quantity
                FROM generate_series(1, lines) n ORDER BY 2, 3 LOOP
        SELECT i_price, i_name, i_data INTO price, item_name, item_data FROM item WHERE i_id = line.item;
        IF NOT FOUND THEN RETURN NULL; END IF;
        UPDATE stock SET
                s_quantity = s_quantity - line.quantity + CASE WHEN s_quantity - line.quantity < 10 THEN 91 ELSE 0 END,
                s_ytd = s_ytd + line.quantity,
                s_order_cnt = s_order_cnt + 1,
                s_remote_cnt = s_remote_cnt + (line.supplier <> w)::int
            WHERE s_w_id = line.supplier AND s_i_id = line.item
            RETURNING s_data, CASE d WHEN 1 THEN s_dist_01 WHEN 2 THEN s_dist_02 WHEN 3 THEN s_dist_03 WHEN 4 THEN s_dist_04
                WHEN 5 THEN s_dist_05 WHEN 6 THEN s_dist_06 WHEN 7 THEN s_dist_07 WHEN 8 THEN s_dist_08 WHEN 9 THEN s_dist_09
                ELSE s_dist_10 END
            INTO STRICT stock_data, district_info;
        INSERT INTO order_line VALUES (w, d, id, line.n, line.item, line.supplier, NULL, line.quantity, line.quantity * price, district_info);
        total := total + line.quantity * price;
    END LOOP;
    RETURN total * (1 - discount) * (1 + warehouse_tax + district_tax);
END $$;

-- Returns the customer's balance.
CREATE FUNCTION payment(w int, d int, its_w int, its_d int, id int, name int, cents int) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    amount CONSTANT numeric(6, 2) := cents / 100.0;
    warehouse_name text; district_name text; c int; balance numeric;
BEGIN
    UPDATE warehouse SET w_ytd = w_ytd + amount WHERE w_id = w RETURNING w_name INTO STRICT warehouse_name;
    UPDATE district SET d_ytd = d_ytd + amount WHERE d_w_id = w AND d_id = d RETURNING d_name INTO STRICT district_name;
    c := find_customer(its_w, its_d, id, name);
    UPDATE customer SET
            c_balance = c_balance - amount,
            c_ytd_payment = c_ytd_payment + amount,
            c_payment_cnt = c_payment_cnt + 1,
            c_data = CASE c_credit WHEN 'BC' THEN substr(array_to_string(ARRAY[c, its_d, its_w, d, w, amount], ' ') || ' ' || c_data, 1, 500)
                ELSE c_data END
        WHERE c_w_id = its_w AND c_d_id = its_d AND c_id = c
        RETURNING c_balance INTO STRICT balance;
    INSERT INTO history VALUES (c, its_d, its_w, d, w, localtimestamp, amount, warehouse_name || '    ' || district_name);
    RETURN balance;
END $$;

CREATE FUNCTION order_status(w int, d int, id int, name int)
RETURNS TABLE (balance numeric, newest int, carrier int, item int, supplier int, quantity int, amount numeric, is_delivered boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c CONSTANT int := find_customer(w, d, id, name);
BEGIN
    SELECT c_balance INTO STRICT balance FROM customer WHERE c_w_id = w AND c_d_id = d AND c_id = c;
    SELECT o_id, o_carrier_id INTO STRICT newest, carrier FROM orders
        WHERE o_w_id = w AND o_d_id = d AND o_c_id = c ORDER BY o_id DESC LIMIT 1;
    RETURN QUERY SELECT balance, newest, carrier, ol_i_id, ol_supply_w_id, ol_quantity, ol_amount::numeric, ol_delivery_d IS NOT NULL
        FROM order_line WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = newest;
END $$;

-- Returns in how many districts there was an order to deliver.
CREATE FUNCTION delivery(w int, carrier int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    id int; c int; total numeric; delivered int := 0;
BEGIN
    FOR d IN 1..10 LOOP
        SELECT no_o_id INTO id FROM new_order WHERE no_w_id = w AND no_d_id = d ORDER BY no_o_id LIMIT 1 FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM new_order WHERE no_w_id = w AND no_d_id = d AND no_o_id = id;
        UPDATE orders SET o_carrier_id = carrier WHERE o_w_id = w AND o_d_id = d AND o_id = id RETURNING o_c_id INTO STRICT c;
        WITH lines AS (
            UPDATE order_line SET ol_delivery_d = localtimestamp WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = id RETURNING ol_amount)
        SELECT sum(ol_amount) INTO total FROM lines;
        UPDATE customer SET c_balance = c_balance + total, c_delivery_cnt = c_delivery_cnt + 1
            WHERE c_w_id = w AND c_d_id = d AND c_id = c;
        delivered := delivered + 1;
    END LOOP;
    RETURN delivered;
END $$;

CREATE FUNCTION stock_level(w int, d int, threshold int) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    next_order int;
BEGIN
    SELECT d_next_o_id INTO STRICT next_order FROM district WHERE d_w_id = w AND d_id = d;
    RETURN (SELECT count(*) FROM stock WHERE s_w_id = w AND s_quantity < threshold AND s_i_id = ANY (ARRAY(
        SELECT ol_i_id FROM order_line WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id >= next_order - 20 AND ol_o_id < next_order)));
END $$;
