with regional as (
    select ps_partkey, ps_supplycost, s_acctbal, s_name, s_address, s_phone, s_comment, n_name
    from partsupp
    join supplier on s_suppkey = ps_suppkey
    join nation on n_nationkey = s_nationkey
    join region on r_regionkey = n_regionkey
    where r_name = {{ region }}
)
select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
from part
join regional on ps_partkey = p_partkey
where p_size = {{ size }}
    and p_type like {{ ending(type) }}
    and ps_supplycost = (
        select min(rival.ps_supplycost) from regional as rival where rival.ps_partkey = p_partkey
    )
order by s_acctbal desc, n_name, s_name, p_partkey
limit 100
