select s_name, count(*) as numwait
from lineitem as late
join orders on o_orderkey = late.l_orderkey
join supplier on s_suppkey = late.l_suppkey
join nation on n_nationkey = s_nationkey
where n_name = {{ nation }}
    and o_orderstatus = 'F'
    and late.l_receiptdate > late.l_commitdate
    and exists (
        select 1
        from lineitem as other
        where other.l_orderkey = late.l_orderkey and other.l_suppkey <> late.l_suppkey
    )
    and not exists (
        select 1
        from lineitem as other
        where other.l_orderkey = late.l_orderkey
            and other.l_suppkey <> late.l_suppkey
            and other.l_receiptdate > other.l_commitdate
    )
group by s_name
order by numwait desc, s_name
limit 100
