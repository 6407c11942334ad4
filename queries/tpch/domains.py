"""The values that TPC-H's data holds, and that it draws parameters from."""

from datetime import date as Date
from itertools import product
from typing import TypeVar

from dateutil.relativedelta import relativedelta

from mrbench.queries.tpch.schema import NATIONS_BY_REGION

__all__ = ["Date"]  # several queries have a parameter called `date`

T = TypeVar("T")

DAY = relativedelta(days=1)
MONTH = relativedelta(months=1)
YEAR = relativedelta(years=1)


def months(first: Date, last: Date) -> list[Date]:
    """Return the same day of each month from the first to the last."""
    count = (last.year - first.year) * 12 + last.month - first.month + 1
    return [first + MONTH * each for each in range(count)]


def numbered(name: str, values: list[str] | list[int]) -> dict[str, str | int]:
    """Return the values as parameters `name1`, `name2` and so on."""
    return {f"{name}{number + 1}": values[number] for number in range(len(values))}


def alike(name: str, count: int, domain: T) -> dict[str, T]:
    """Give one domain to the parameters `name1`, `name2` and so on."""
    return {f"{name}{number + 1}": domain for number in range(count)}


def _phrases(*syllables: list[str]) -> list[str]:
    return [" ".join(words) for words in product(*syllables)]


YEARS = [Date(year, 1, 1) for year in range(1993, 1998)]

#: The first and the last day on which an order is placed, and on which an item is shipped.
ORDER_DAYS = Date(1992, 1, 1), Date(1998, 8, 2)
SHIP_DAYS = Date(1992, 1, 2), Date(1998, 12, 1)

SIZES = 1, 50
QUANTITIES = 1, 50
MOST_ITEMS = 7  # of one order

REGION_OF = {nation: region for region, each in NATIONS_BY_REGION.items() for nation in each}
REGIONS = list(NATIONS_BY_REGION)
NATIONS = list(REGION_OF)

SEGMENTS = ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"]
SHIP_MODES = ["REG AIR", "AIR", "RAIL", "TRUCK", "MAIL", "FOB", "SHIP"]
BRANDS = [f"Brand#{maker}{line}" for maker in range(1, 6) for line in range(1, 6)]

METALS = ["TIN", "NICKEL", "BRASS", "STEEL", "COPPER"]
TYPE_PREFIXES = _phrases(
    ["STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"],
    ["ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED"],
)
TYPES = _phrases(TYPE_PREFIXES, METALS)
CONTAINERS = _phrases(
    ["SM", "LG", "MED", "JUMBO", "WRAP"],
    ["CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM"],
)

COLORS = """
    almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood
    burnished chartreuse chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim
    dodger drab firebrick floral forest frosted gainsboro ghost goldenrod green grey honeydew hot
    indian ivory khaki lace lavender lawn lemon light lime linen magenta maroon medium metallic
    midnight mint misty moccasin navajo navy olive orange orchid pale papaya peach peru pink plum
    powder puff purple red rose rosy royal saddle salmon sandy seashell sienna sky slate smoke
    snow spring steel tan thistle tomato turquoise violet wheat white yellow
""".split()  # noqa: SIM905
COLORS_IN_A_NAME = 5

#: The words of generated comments, in dbgen's own spelling.
COMMENT_WORDS = """
    Tiresias about above according accounts across affix after against along alongside always
    among are around asymptotes at atop attainments beans before behind believe beneath beside
    besides between beyond blithe blithely bold boldly boost braids brave bravely breach busily
    busy by cajole can careful carefully close closely could courts daring daringly dazzle decoys
    dependencies deposits depths despite detect dinos do dogged doggedly dolphins doubt doze
    dugouts during eat engage enticing enticingly epitaphs escapades even evenly except excuses
    express final finally fluffily fluffy for forges foxes frays frets from furious furiously
    gifts grouches grow haggle hang have hinder hockey ideas idle idly impress in inside instead
    instructions integrate into ironic ironically kindle lose maintain may might mold multipliers
    must nag near need never nod notornis of on orbits ought outside over packages pains past
    patterns pearls pending permanent permanently pinto place platelets play players poach print
    promise quick quickly quiet quietly realms regular regularly requests run ruthless ruthlessly
    sauternes sentiments serve shall sheaves should silent silently since sleep slow slowly sly
    slyly snooze solve somas sometimes special stealthily stealthy sublate the theodolites thin
    thinly thrash through throughout tithes to toward try under until unusual unwind up upon use
    wake warhorses warthogs was waters whithout will with within would x-ray
""".split()  # noqa: SIM905
PUNCTUATION = [".", ",", ";", ":", "?", "!", "--"]
