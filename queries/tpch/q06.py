"""Q6. How much more would a year have earned without a band of discounts on small quantities?"""

from decimal import Decimal
from random import Random

from mrbench.plan import Job, Parameters, col, sum_of, total
from mrbench.queries.tpch.domains import QUANTITIES, SHIP_DAYS, YEAR, YEARS, Date
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import LINEITEM

TITLE = "Forecasting revenue change"


def plan(
    date: Date = Date(1994, 1, 1),
    discount: Decimal = Decimal("0.06"),
    quantity: Decimal = Decimal(24),
) -> Job:
    discounted = LINEITEM.select(
        forgone=col.l_extendedprice * col.l_discount,
        where=col.l_shipdate.within(date, date + YEAR)
        & col.l_discount.between(discount - Decimal("0.01"), discount + Decimal("0.01"))
        & (col.l_quantity < quantity),
    )
    return total("revenue", discounted, revenue=sum_of(col.forgone))


def draw(random: Random) -> Parameters:
    return {
        "date": random.choice(YEARS),
        "discount": Decimal(random.randint(2, 9)) / 100,
        "quantity": Decimal(random.randint(24, 25)),
    }


DOMAINS = {
    "date": Range.starts_of(YEAR, *SHIP_DAYS),
    "discount": Range(Decimal("-0.01"), Decimal("0.11")),  # within 0.01 of 0.00 to 0.10
    "quantity": Range(above=QUANTITIES[0]),
}
