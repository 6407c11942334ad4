with market as (
    select
        extract(year from o_orderdate) as o_year,
        l_extendedprice * (1 - l_discount) as volume,
        origin.n_name as supp_nation
    from part
    join lineitem on l_partkey = p_partkey
    join orders on o_orderkey = l_orderkey
    join customer on c_custkey = o_custkey
    join nation as target on target.n_nationkey = c_nationkey
    join region on r_regionkey = target.n_regionkey
    join supplier on s_suppkey = l_suppkey
    join nation as origin on origin.n_nationkey = s_nationkey
    where p_type = {{ type }}
        and r_name = {{ region }}
        and o_orderdate between date '1995-01-01' and date '1996-12-31'
)
select
    o_year,
    sum(case when supp_nation = {{ nation }} then volume else 0 end)
        / nullif(sum(volume), 0) as mkt_share
from market
group by o_year
order by o_year
