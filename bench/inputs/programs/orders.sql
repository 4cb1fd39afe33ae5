-- Loads a shop's orders into memory, indexes them, and runs three reports.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, details TEXT);

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
INSERT INTO customers SELECT i, printf('customer %x', i * 2654435761 % 1000003), 'city ' || i % 97 FROM n;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 80000)
INSERT INTO orders
SELECT i, 1 + i * 7919 % 5000, i * 104729 % 50000,
       json_object('item', 'item ' || i * 31 % 1009, 'count', 1 + i % 5, 'gift', i % 11 = 0)
FROM n;

CREATE INDEX orders_by_customer ON orders (customer);

SELECT city, count(*), sum(cents) FROM orders JOIN customers ON customers.id = customer
GROUP BY city ORDER BY 3 DESC, 1 LIMIT 10;

SELECT json_extract(details, '$.item') AS item, sum(json_extract(details, '$.count'))
FROM orders GROUP BY item ORDER BY 2 DESC, 1 LIMIT 10;

SELECT upper(name), length(group_concat(details)) FROM customers JOIN orders ON customers.id = customer
GROUP BY customers.id ORDER BY 2 DESC, 1 LIMIT 10;
