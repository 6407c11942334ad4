"""Grep. With a rare pattern it shuffles almost nothing, so it loads reading alone.

As in Hadoop's Grep, one job counts each distinct match, and another sorts them by their counts.
"""

from mrbench.plan import Job, Scan, col, count, group, order, write

TEXT = Scan("text")


def plan(pattern: str = "zezuze[a-z]*") -> Job:
    matches = TEXT.select(match=col.line.find_all(pattern)).explode("match")
    counts = group("counts", matches, by=["match"], count=count())
    return write(order("sorted", counts, by=["count desc", "match"]), "tsv")
