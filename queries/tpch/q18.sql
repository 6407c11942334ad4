with large as (
    select l_orderkey, sum(l_quantity) as sum_qty
    from lineitem
    group by l_orderkey
    having sum(l_quantity) > {{ quantity }}
)
select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum_qty
from large
join orders on o_orderkey = l_orderkey
join customer on c_custkey = o_custkey
order by o_totalprice desc, o_orderdate
limit 100
