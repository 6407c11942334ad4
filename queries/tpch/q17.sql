select sum(l_extendedprice) / 7.0 as avg_yearly
from part
join lineitem on l_partkey = p_partkey
where p_brand = {{ brand }}
    and p_container = {{ container }}
    and 5 * l_quantity < (
        select avg(usual.l_quantity) from lineitem as usual where usual.l_partkey = p_partkey
    )
