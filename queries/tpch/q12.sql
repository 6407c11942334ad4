select
    l_shipmode,
    count(case when o_orderpriority in ('1-URGENT', '2-HIGH') then 1 end) as high_line_count,
    count(case when o_orderpriority not in ('1-URGENT', '2-HIGH') then 1 end) as low_line_count
from lineitem
join orders on o_orderkey = l_orderkey
where l_shipmode in ({{ shipmode1 }}, {{ shipmode2 }})
    and l_shipdate < l_commitdate
    and l_commitdate < l_receiptdate
    and l_receiptdate >= {{ date }}
    and l_receiptdate < {{ date }} + interval '1' year
group by l_shipmode
order by l_shipmode
