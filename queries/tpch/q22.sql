with listed as (
    select c_custkey, c_acctbal, substring(c_phone from 1 for 2) as cntrycode
    from customer
    where substring(c_phone from 1 for 2) in (
        {{ i1 | string }}, {{ i2 | string }}, {{ i3 | string }}, {{ i4 | string }},
        {{ i5 | string }}, {{ i6 | string }}, {{ i7 | string }}
    )
)
select cntrycode, count(*) as numcust, sum(c_acctbal) as totacctbal
from listed
where c_acctbal > (select avg(c_acctbal) from listed where c_acctbal > 0)
    and not exists (select 1 from orders where o_custkey = c_custkey)
group by cntrycode
order by cntrycode
