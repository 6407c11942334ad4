select
    n_name as nation,
    extract(year from o_orderdate) as o_year,
    sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity) as sum_profit
from part
join partsupp on ps_partkey = p_partkey
join supplier on s_suppkey = ps_suppkey
join nation on n_nationkey = s_nationkey
join lineitem on l_partkey = ps_partkey and l_suppkey = ps_suppkey
join orders on o_orderkey = l_orderkey
where p_name like {{ containing(color) }}
group by n_name, extract(year from o_orderdate)
order by nation, o_year desc
