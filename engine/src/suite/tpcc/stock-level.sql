\set threshold random(10, 20)
SELECT stock_level(:home, :district, :threshold);
