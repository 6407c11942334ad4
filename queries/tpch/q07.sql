select
    origin.n_name as supp_nation,
    target.n_name as cust_nation,
    extract(year from l_shipdate) as l_year,
    sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem
join supplier on s_suppkey = l_suppkey
join nation as origin on origin.n_nationkey = s_nationkey
join orders on o_orderkey = l_orderkey
join customer on c_custkey = o_custkey
join nation as target on target.n_nationkey = c_nationkey
where l_shipdate between date '1995-01-01' and date '1996-12-31'
    and (
        (origin.n_name = {{ nation1 }} and target.n_name = {{ nation2 }})
        or (origin.n_name = {{ nation2 }} and target.n_name = {{ nation1 }})
    )
group by origin.n_name, target.n_name, extract(year from l_shipdate)
order by supp_nation, cust_nation, l_year
