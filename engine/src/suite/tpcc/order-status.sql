{draw the customer}
SELECT * FROM order_status(:home, :district, :customer, :name);
