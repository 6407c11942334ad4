select o_orderpriority, count(*) as order_count
from orders
where o_orderdate >= {{ date }}
    and o_orderdate < {{ date }} + interval '3' month
    and o_orderkey in (select l_orderkey from lineitem where l_commitdate < l_receiptdate)
group by o_orderpriority
order by o_orderpriority
