with held as (
    select ps_partkey, ps_supplycost * ps_availqty as worth
    from partsupp
    join supplier on s_suppkey = ps_suppkey
    join nation on n_nationkey = s_nationkey
    where n_name = {{ nation }}
)
select ps_partkey, sum(worth) as value
from held
group by ps_partkey
{# One supplier's share is 0.0001 / SF, exactly. #}
{% if fraction is none %}
having sum(worth) * (select count(*) from supplier) > (select sum(worth) from held)
{% else %}
having sum(worth) > (select sum(worth) * {{ fraction }} from held)
{% endif %}
order by value desc
