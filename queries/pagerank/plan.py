"""PageRank. It loads iteration: three shuffles in a row each time, with skew.

Ranks start equal and add up to 1. A page that links nowhere shares its rank among all pages.
"""

import numpy as np
import pyarrow as pa

from mrbench.plan import (
    Job,
    Map,
    Rows,
    Scan,
    col,
    count,
    group,
    iterate,
    join,
    order,
    outer_join,
    sum_of,
    total,
    write,
)

LINKS = Scan("links")
DAMPING = 0.85


def plan(iterations: int = 3) -> Job:
    degree = sum_of(col.is_source).as_integer()
    pages = group("pages", LINKS.apply(both_ends), by=["page"], degree=degree)
    size = total("size", pages.select("page"), pages=count())
    first = pages.attach(size).select("page", "degree", rank=1.0 / col.pages)
    ranks = iterate(first, next_ranks, iterations)
    return write(order("ranks", ranks.select("page", "rank"), by=["page"]), "tsv")


def next_ranks(ranks: Rows) -> Map:
    shares = ranks.select("page", share=col.rank / col.degree, where=col.degree > 0)
    votes = join("votes", LINKS.by("source"), shares.by("page"))
    received = group("received", votes, by=["target"], votes=sum_of(col.share))

    dangling = sum_of(col.rank.only_if(col.degree == 0)).fill_null(0.0)
    totals = total("totals", ranks, pages=count(), dangling=dangling)

    pages = outer_join("voted", ranks.select("page", "degree").by("page"), received.by("target"))
    followed = col.votes.fill_null(0.0) + col.dangling / col.pages
    rank = (1 - DAMPING) / col.pages + DAMPING * followed
    return pages.attach(totals).select("page", "degree", rank=rank)


def both_ends(links: pa.Table) -> pa.Table:
    """Give a row for each link's source, and one for its target."""
    pages = pa.chunked_array([*links["source"].chunks, *links["target"].chunks], pa.int64())
    return pa.table({"page": pages, "is_source": np.repeat([1, 0], len(links))})
