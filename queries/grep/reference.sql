select match, count(*) as count
from (select unnest(regexp_extract_all(line, {{ pattern }})) as match from text)
where match <> ''
group by match
order by count desc, match
