from mrbench.plan import Job, Scan, col, group, join, order, sum_of

TITLE = "Best brands"
SQL = """
    select p_brand, sum(l_quantity) as units from lineitem join part on l_partkey = p_partkey
    where p_size = {{ size }} group by p_brand order by units desc limit 3
"""


def plan(size: int = 15) -> Job:
    parts = Scan("part").select("p_partkey", "p_brand", where=col.p_size == size)
    items = Scan("lineitem").select("l_partkey", "l_quantity")

    sold = join("sold", items.by("l_partkey"), parts.by("p_partkey"))
    brands = group("brands", sold, by=["p_brand"], units=sum_of(col.l_quantity))
    return order("top", brands, by=["units desc"], limit=3)
