"""Q13. How many customers have placed no order, one order, two and so on, leaving out orders whose
comment has two given words?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, count, group, order, outer_join
from mrbench.queries.tpch.domains import COMMENT_WORDS, PUNCTUATION, alike
from mrbench.queries.tpch.matching import Phrase
from mrbench.queries.tpch.tables import CUSTOMER, ORDERS

TITLE = "Customer distribution"


def plan(word1: str = "special", word2: str = "requests") -> Job:
    # Filter before the outer join: a customer whose orders all go still counts, with none.
    orders = ORDERS.select("o_custkey", where=~col.o_comment.contains(word1, word2))
    customers = CUSTOMER.select("c_custkey")

    placed = group("placed", orders, by=["o_custkey"], orders=count())
    everyone = outer_join("everyone", customers.by("c_custkey"), placed.by("o_custkey")).select(
        c_count=col.orders.fill_null(0)
    )
    distribution = group("distribution", everyone, by=["c_count"], custdist=count())
    return order("report", distribution, by=["custdist desc", "c_count desc"])


def draw(random: Random) -> Parameters:
    return {
        "word1": random.choice(["special", "pending", "unusual", "express"]),
        "word2": random.choice(["packages", "requests", "accounts", "deposits"]),
    }


DOMAINS = alike("word", 2, Phrase(COMMENT_WORDS, punctuation=PUNCTUATION))
