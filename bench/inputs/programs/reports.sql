-- What one pooled connection runs, on the table that bench/jobs/services.rs loads.
set work_mem = '32MB';
select format('prepare lookup_%s as select o.id, p.note from orders o join orders p on p.id = o.customer
               where o.id = $1 and o.amount > %s', n, n) from generate_series(1, 150) n \gexec
select format('execute lookup_%s(%s)', n, 100 * n + k) from generate_series(1, 150) n, generate_series(1, 7) k \gexec
select customer, sum(amount), max(note) from orders group by customer order by 2 desc limit 10;
select id from orders order by note, id offset 50000 limit 10;
select length(jsonb_agg(orders)::text) from orders where id % 5 = 0;
select count(*) from information_schema.columns;
