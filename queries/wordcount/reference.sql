select word, count(*) as count
from (select unnest(string_split(replace(replace(line, chr(9), ' '), chr(12), ' '), ' ')) as word from text)
where word <> ''
group by word
