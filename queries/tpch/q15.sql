with revenue as (
    select l_suppkey, sum(l_extendedprice * (1 - l_discount)) as total_revenue
    from lineitem
    where l_shipdate >= {{ date }}
        and l_shipdate < {{ date }} + interval '3' month
    group by l_suppkey
)
select s_suppkey, s_name, s_address, s_phone, total_revenue
from revenue
join supplier on s_suppkey = l_suppkey
where total_revenue = (select max(total_revenue) from revenue)
order by s_suppkey
