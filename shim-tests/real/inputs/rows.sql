create table rows(id integer primary key, tag text, body text);
with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < 40000)
insert into rows select n, 't' || (n * 7919 % 503), printf('%.*c', n % 300, 'x') from numbers;
create index by_tag on rows(tag, body);
delete from rows where id % 3 = 0;
vacuum;
select tag, count(*), length(group_concat(body)) from rows group by tag order by 3 desc, 1 limit 20;
select length(json_group_array(json_object('id', id, 'body', body))) from rows;
pragma integrity_check;
