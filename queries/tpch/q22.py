"""Q22. In seven countries, how many customers have never ordered although their balance is above
the average positive one?
"""

from random import Random

from mrbench.plan import Job, Parameters, anti_join, col, count, group, order, sum_of, total
from mrbench.queries.tpch.domains import alike, numbered
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import CUSTOMER, ORDERS

TITLE = "Global sales opportunity"


def plan(
    i1: int = 13, i2: int = 31, i3: int = 23, i4: int = 29, i5: int = 30, i6: int = 18, i7: int = 17
) -> Job:
    code = col.c_phone.left(2)
    listed = code.is_in(str(each) for each in (i1, i2, i3, i4, i5, i6, i7))
    customers = CUSTOMER.select("c_custkey", "c_acctbal", cntrycode=code, where=listed)
    in_credit = CUSTOMER.select("c_acctbal", where=listed & (col.c_acctbal > 0))
    orders = ORDERS.select("o_custkey")

    credit = total("credit", in_credit, credit=sum_of(col.c_acctbal), accounts=count())
    # Multiplied out, because an average would be rounded.
    wealthy = customers.attach(credit).select(
        "c_custkey", "c_acctbal", "cntrycode", where=col.c_acctbal * col.accounts > col.credit
    )
    idle = anti_join("idle", wealthy.by("c_custkey"), orders.by("o_custkey"))
    countries = group(
        "countries", idle, by=["cntrycode"], numcust=count(), totacctbal=sum_of(col.c_acctbal)
    )
    return order("report", countries, by=["cntrycode"])


def draw(random: Random) -> Parameters:
    return numbered("i", random.sample(range(10, 35), 7))


DOMAINS = alike("i", 7, Range(10, 34))
