with recursive
edges as materialized (select source, target from links),
degrees as (select source as page, count(*) as degree from edges group by source),
pages as materialized (
    select page, coalesce(degree, 0) as degree, count(*) over () as pages
    from (select source as page from edges union select target from edges) left join degrees using (page)
),
ranks(iteration, page, degree, rank) as (
    select 0, page, degree, 1e0 / pages from pages
    union all
    select
        iteration + 1, page, pages.degree,
        0.15e0 / pages + 0.85e0 * (coalesce(votes, 0) + coalesce(dangling, 0) / pages)
    from pages
    cross join (
        select max(iteration) as iteration, fsum(rank) filter (degree = 0) as dangling from ranks
    )
    left join (
        select target as page, fsum(rank / degree) as votes
        from edges join ranks on source = page
        where iteration < {{ iterations }}
        group by target
    ) using (page)
    where iteration < {{ iterations }}
)
select page, rank from ranks where iteration = {{ iterations }} order by page
