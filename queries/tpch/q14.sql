with sold as (
    select p_type, l_extendedprice * (1 - l_discount) as price
    from lineitem
    join part on p_partkey = l_partkey
    where l_shipdate >= {{ date }}
        and l_shipdate < {{ date }} + interval '1' month
)
select
    100 * sum(case when p_type like 'PROMO%' then price else 0 end)
        / nullif(sum(price), 0) as promo_revenue
from sold
