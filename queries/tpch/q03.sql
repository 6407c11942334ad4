select
    l_orderkey,
    sum(l_extendedprice * (1 - l_discount)) as revenue,
    o_orderdate,
    o_shippriority
from customer
join orders on o_custkey = c_custkey
join lineitem on l_orderkey = o_orderkey
where c_mktsegment = {{ segment }}
    and o_orderdate < {{ date }}
    and l_shipdate > {{ date }}
group by l_orderkey, o_orderdate, o_shippriority
order by revenue desc, o_orderdate
limit 10
