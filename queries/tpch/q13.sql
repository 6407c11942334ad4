with everyone as (
    select c_custkey, count(o_orderkey) as c_count
    from customer
    left join orders on o_custkey = c_custkey and o_comment not like {{ containing(word1, word2) }}
    group by c_custkey
)
select c_count, count(*) as custdist
from everyone
group by c_count
order by custdist desc, c_count desc
