"""Draws random plans, each with the SQL that says the same."""

import itertools
import math
import operator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

from mrbench import plan as vocabulary
from mrbench.plan import Scan, average, col, count, max_of, min_of, sum_of
from mrbench.plan.sql import render

#: Few values of each kind, so that keys meet, rows tie and divisors are zero.
VALUES = {
    "integer": [0, 1, 2, 3],
    "decimal": [Decimal(text) for text in ("0.00", "0.05", "1.00", "1.50", "2.00", "-2.25")],
    "text": ["a", "ab", "b", "B", "é%"],
    "date": [date(1994, 1, 1), date(1994, 12, 31), date(1996, 2, 29)],
    # Their sums are exact in any order, so a sum may be a key too.
    "float": [0.0, -0.0, 1.0, 2.0, 0.5, -2.25, math.inf, -math.inf, math.nan, -math.nan],
    "time": [datetime(1994, 1, 1), datetime(1994, 1, 1, 23, 59, 59), datetime(1969, 12, 31, 1)],
    "boolean": [True, False],
    "line": ["", " ", "a b", " B  a\tab ", "a=1,b=22", "É,,a b=3"],
    "list": [[], ["a"], ["b", None, "a"]],
}
#: Keys have 64 bits and sizes 32. Prices and rates are decimals of unlike types.
COLUMNS = {
    "part": {
        "p_partkey": "integer",
        "p_size": "integer",
        "p_brand": "text",
        "p_retailprice": "decimal",
    },
    "lineitem": {
        "l_partkey": "integer",
        "l_linenumber": "integer",
        "l_quantity": "decimal",
        "l_tax": "decimal",
        "l_shipmode": "text",
        "l_comment": "text",
        "l_shipdate": "date",
    },
    "nation": {"n_regionkey": "integer", "n_name": "text"},
}
#: Tables as users have them, with each column's kind and type. The last is of fixed size.
OWN_COLUMNS = {
    "visits": {
        "status": ("integer", pa.int64()),
        "seconds": ("float", pa.float64()),
        "seen": ("time", pa.timestamp("us")),
        "zoned": ("time", pa.timestamp("ms", "Asia/Seoul")),
        "cached": ("boolean", pa.bool_()),
        "line": ("line", pa.string()),
        "url": ("text", pa.string()),
    },
    "pages": {
        "size": ("integer", pa.int32()),
        "weight": ("float", pa.float32()),
        "price": ("decimal", pa.decimal128(10, 2)),
        "changed": ("time", pa.timestamp("s")),
        "made": ("date", pa.date32()),
        "title": ("text", pa.large_string()),
        "tags": ("list", pa.list_(pa.string())),
    },
    "codes": {
        "code": ("integer", pa.int64()),
        "share": ("float", pa.float64()),
        "since": ("time", pa.timestamp("us", "UTC")),
        "good": ("boolean", pa.bool_()),
        "label": ("text", pa.string()),
    },
}
NUMBERS = ("integer", "decimal")
# DuckDB's quotients are doubles, so those are only passed on, sorted by, and aggregated.
EXACT = tuple(kind for kind in VALUES if kind != "list")
#: The kinds that each kind is compared and joined with, where that is not only itself.
PARTNERS = {
    "integer": NUMBERS,
    "decimal": NUMBERS,
    "float": ("float", "float", "integer"),
    "time": ("time", "time", "date"),
    "line": ("line", "text"),
}
_TEXT_FUNCTIONS = [
    (lambda x: x.left(1), "left({}, 1)", "text"),
    (lambda x: x.lower(), "lower({})", "text"),
    (lambda x: x.length(), "length({})", "integer"),
    (lambda x: x.split(), r"regexp_extract_all({}, '\S+')", "list"),
    (lambda x: x.find_all("[ab]+|,"), "regexp_extract_all({}, '[ab]+|,')", "list"),
    (lambda x: x.split(","), "string_split({}, ',')", "list"),
    (lambda x: x.matches("^a|[0-9]$"), "regexp_matches({}, '^a|[0-9]$')", "boolean"),
    (lambda x: x.group("(a|b)=?(.)?", 2), "regexp_extract({}, '(a|b)=?(.)?', 2)", "text"),
]
#: By the kind that they take: functions, each with its SQL and the kind that it gives.
FUNCTIONS = {
    "text": _TEXT_FUNCTIONS,
    "line": _TEXT_FUNCTIONS,
    "list": [
        (lambda x: x.item(0), "({})[1]", "text"),
        (lambda x: x.item(2), "({})[3]", "text"),
        (lambda x: x.item(-2), "({})[-2]", "text"),
        (lambda x: x.length(), "len({})", "integer"),
    ],
    "time": [
        (lambda x: x.hour(), "hour({})", "integer"),
        (lambda x: x.day(), "day({})", "integer"),
        (lambda x: x.cast("date"), "({})::date", "date"),
        (lambda x: x.truncate("day"), "date_trunc('day', {})", "time"),
        (lambda x: x + timedelta(seconds=1), "({} + interval 1 second)", "time"),
    ],
    "date": [
        (lambda x: x.month(), "month({})", "integer"),
        (lambda x: x.cast("text"), "({})::text", "text"),
    ],
    "boolean": [
        (lambda x: x.cast("int"), "({})::bigint", "integer"),
        (lambda x: x.is_null(), "({} is null)", "boolean"),
    ],
    "integer": [(lambda x: x.cast("float"), "({})::double", "float")],
    "float": [
        (lambda x: -x, "(-{})", "float"),
        (lambda x: x / 2, "({} / 2)", "float"),
        (lambda x: x.is_null(), "({} is null)", "boolean"),
    ],
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, ">=": operator.ge}
JOINS = {
    "inner": vocabulary.join,
    "left": vocabulary.outer_join,
    "semi": vocabulary.semi_join,
    "anti": vocabulary.anti_join,
}


@dataclass
class Value:
    expression: object
    sql: str
    kind: str


@dataclass
class Relation:
    rows: object
    sql: str
    kinds: dict  # by column

    def columns(self, *kinds):
        return [name for name, kind in self.kinds.items() if kind in kinds]


class RandomPlans:
    def __init__(self, draw, tables):
        """`tables` has the kind of each column of each table. The last table is of fixed size."""
        self.draw = draw
        self.tables = tables
        self._numbers = itertools.count()

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def chance(self, probability):
        return self.draw.random() < probability

    def some(self, choices, least, most):
        choices = list(choices)
        return self.draw.sample(choices, min(len(choices), self.draw.randint(least, most)))

    # Expressions

    def constant(self, kind):
        value = self.draw.choice(VALUES[kind])
        if kind == "decimal":  # with fewer places than a column has, or more
            value = self.draw.choice([value, value.normalize(), value + Decimal("0.005")])
        if kind == "time" and self.chance(0.3):
            value = value.replace(tzinfo=UTC)
        return Value(value, f"({render('{{ value }}', {'value': value})})", kind)

    def value(self, relation, kinds, depth=2):
        """Draw an expression of one of these kinds, or None if the columns allow none."""
        if not (names := relation.columns(*kinds)):
            return None
        name = self.draw.choice(names)
        value = Value(getattr(col, name), name, relation.kinds[name])
        for _ in range(self.draw.randint(0, depth)):
            step = self.draw.choice([self.only_if, self.fill_null, self.compute, self.function])
            changed = step(value, relation, depth - 1)
            if changed.kind in kinds or step != self.function:
                value = changed
        return value

    def operand(self, relation, kind, depth):
        kinds = PARTNERS.get(kind, [kind])
        value = self.value(relation, kinds, depth) if self.chance(0.5) else None
        return value or self.constant(self.draw.choice(kinds))

    def only_if(self, value, relation, depth):
        test = self.condition(relation, depth)
        sql = f"case when {test.sql} then {value.sql} end"
        return Value(value.expression.only_if(test.expression), sql, value.kind)

    def fill_null(self, value, relation, depth):
        if value.kind not in EXACT:
            return value
        filler = self.constant(value.kind)
        sql = f"coalesce({value.sql}, {filler.sql})"
        return Value(value.expression.fill_null(filler.expression), sql, value.kind)

    def compute(self, value, relation, depth):
        if value.kind not in (*NUMBERS, "float"):
            return value
        if value.kind in NUMBERS and self.chance(0.2):
            return Value(value.expression.as_integer(), f"({value.sql})::bigint", value.kind)
        symbol = self.draw.choice(list(ARITHMETIC))
        # Only constants multiply, or the decimal places would soon pass what DuckDB allows.
        other = self.constant("integer") if symbol == "*" else None
        a, b = self.some([value, other or self.operand(relation, value.kind, depth)], 2, 2)
        result = ARITHMETIC[symbol](a.expression, b.expression)
        kind = "float" if value.kind == "float" else "decimal"
        return Value(result, f"({a.sql} {symbol} {b.sql})", kind)

    def function(self, value, relation, depth):
        if value.kind not in FUNCTIONS:
            return value
        function, sql, kind = self.draw.choice(FUNCTIONS[value.kind])
        return Value(function(value.expression), sql.format(value.sql), kind)

    def condition(self, relation, depth=1):
        test = self.comparison(relation, depth)
        if depth > 0 and self.chance(0.3):
            other = self.condition(relation, depth - 1)
            word, combine = self.draw.choice([("and", operator.and_), ("or", operator.or_)])
            both = combine(test.expression, other.expression)
            test = Value(both, f"({test.sql} {word} {other.sql})", "boolean")
        if self.chance(0.3) and not isinstance(test.expression, bool):
            test = Value(~test.expression, f"(not {test.sql})", "boolean")
        return test

    def comparison(self, relation, depth):
        value = self.value(relation, EXACT, depth)
        if value is None or self.chance(0.05):
            truth = self.chance(0.7)
            return Value(truth, str(truth), "boolean")
        if value.kind == "boolean" and self.chance(0.7):
            return value
        if self.chance(0.3):
            kinds = NUMBERS if value.kind in NUMBERS else [value.kind]
            listed = [self.constant(kind) for kind in self.draw.choices(kinds, k=3)]
            if value.kind == "time":  # Python cannot sort times with a zone and without one
                listed = listed[:1]
            sql = f"({value.sql} in ({', '.join(each.sql for each in listed)}))"
            return Value(value.expression.is_in(each.expression for each in listed), sql, "boolean")
        if value.kind == "text" and self.chance(0.3):
            return Value(value.expression.contains("b"), f"contains({value.sql}, 'b')", "boolean")
        symbol = self.draw.choice(list(COMPARISONS))
        other = self.operand(relation, value.kind, depth)
        result = COMPARISONS[symbol](value.expression, other.expression)
        return Value(result, f"({value.sql} {symbol} {other.sql})", "boolean")

    def quotient(self, dividend, divisor):
        value, sql = dividend.expression / divisor.expression, f"({dividend.sql} / {divisor.sql})"
        if self.chance(0.5):
            return Value(100 * (1 - value), f"(100 * (1 - {sql}))", "quotient")
        return Value(value, sql, "quotient")

    def output(self, relation):
        if self.chance(0.1):
            return self.constant(self.draw.choice(EXACT))
        if self.chance(0.15):
            return self.condition(relation)
        if self.chance(0.15) and (number := self.value(relation, NUMBERS)):
            return self.quotient(number, self.operand(relation, number.kind, 1))
        return self.value(relation, list(VALUES)) or self.constant("integer")

    def aggregate(self, relation):
        value = self.value(relation, [*EXACT, "quotient"], depth=1)
        if value is None or self.chance(0.15):
            return Value(count(), "count(*)", "integer")
        choices = [(count, "count", "integer"), (min_of, "min", value.kind)]
        choices += [(max_of, "max", value.kind)]
        if value.kind in (*NUMBERS, "quotient"):
            total = "quotient" if value.kind == "quotient" else "decimal"
            choices += [(sum_of, "sum", total), (average, "avg", "quotient")]
        if value.kind == "float":
            choices += [(sum_of, "sum", "float"), (average, "avg", "float quotient")]
        if value.kind == "boolean":
            choices += [(sum_of, "sum", "decimal")]
        function, name, kind = self.draw.choice(choices)
        result = Value(function(value.expression), f"{name}({value.sql})", kind)
        if kind in NUMBERS and self.chance(0.2):
            return self.quotient(result, Value(count(), "count(*)", "integer"))
        return self.fill_null(result, relation, 0) if self.chance(0.2) else result

    # Relations

    def scan(self, table=None):
        table = table or self.draw.choice(list(self.tables))
        return self.select(Relation(Scan(table), f"from {table}", self.tables[table]))

    def explode(self, relation):
        """Explode a column of lists, or else one of text that is split first."""
        if not (names := relation.columns("list") or relation.columns("text", "line")):
            return relation
        name, rows, lists = self.draw.choice(names), relation.rows, None
        if relation.kinds[name] != "list":
            rows = rows.select(*relation.kinds, **{name: col[name].split(" ")})
            lists = f"string_split({name}, ' ')"
        sql = f"select * replace (unnest({lists or name}) as {name}) from ({relation.sql})"
        return Relation(rows.explode(name), sql, relation.kinds | {name: "text"})

    def select(self, relation, least=1):
        """Give every output a new name, so that any two relations can be joined."""
        kept = self.some(relation.kinds, least, 3)
        values = [Value(getattr(col, name), name, relation.kinds[name]) for name in kept]
        values += [self.output(relation) for _ in range(self.draw.randint(0, 2))]
        outputs = {self.name("c"): value for value in values}
        where = self.condition(relation) if self.chance(0.4) else None
        rows = relation.rows.select(where=where and where.expression, **_expressions(outputs))
        sql = f"select {_listed(outputs) or self.name('1 as none')} from ({relation.sql})"
        return Relation(rows, f"{sql} where {where.sql}" if where else sql, _kinds(outputs))

    def key_pairs(self, left, right, most):
        pairs = [
            (a, b)
            for a in left.columns(*EXACT)
            for b in right.columns(*PARTNERS.get(left.kinds[a], [left.kinds[a]]))
        ]
        return self.some(pairs, 1, most)

    def join(self, left):
        right = self.select(self.relation(self.draw.randint(0, 1)))
        if self.chance(0.2):  # a job that is read twice
            right = self.select(left)
        if not (pairs := self.key_pairs(left, right, 2)):
            return left
        kind = self.draw.choice(list(JOINS))
        small = self.draw.choice([None, "right", "left" if kind == "inner" else "right"])
        left_key, right_key = zip(*pairs, strict=True)
        job = JOINS[kind](
            self.name("join"),
            left.rows.by(*left_key, small=small == "left"),
            right.rows.by(*right_key, small=small == "right"),
        )
        return _joined(job, left, kind, right, pairs)

    def lookup(self, left):
        side = self.scan(list(self.tables)[-1])
        if not (pairs := self.key_pairs(left, side, 1)):
            return left
        ((on, key),) = pairs
        return _joined(left.rows.lookup(side.rows.by(key), on), left, "inner", side, pairs)

    def attach(self, left):
        scalars = self.group(self.scan(), key=[])
        sql = f"from ({left.sql}) cross join ({scalars.sql})"
        return Relation(left.rows.attach(scalars.rows), sql, left.kinds | scalars.kinds)

    def group(self, relation, key=None):
        if key is None:
            key = self.some(relation.columns(*EXACT), 0, 2)
        if not key and self.chance(0.3):
            relation = self.select(relation, least=0)
        least = 0 if key else 1
        outputs = {
            self.name("a"): self.aggregate(relation) for _ in range(self.draw.randint(least, 3))
        }
        if outputs and self.chance(0.1):
            outputs[self.name("a")] = self.constant("decimal")
        job = vocabulary.group(self.name("group"), relation.rows, key, **_expressions(outputs))
        return _grouped(job, relation, key, outputs)

    def count_distinct(self, relation):
        if not (names := relation.columns(*EXACT)):
            return relation
        key, of, called = self.some(names, 0, 2), self.draw.choice(names), self.name("a")
        job = vocabulary.count_distinct(self.name("count"), relation.rows, key, of, called)
        return _grouped(
            job, relation, key, {called: Value(None, f"count(distinct {of})", "integer")}
        )

    def relation(self, steps):
        relation = self.scan()
        choices = [self.join] * 4 + [self.group] * 2 + [self.select] * 2
        choices += [self.lookup, self.attach, self.count_distinct, self.explode]
        for step in self.draw.choices(choices, k=steps):
            relation = step(relation)
        return relation

    def plan(self):
        """Draw a job and its SQL."""
        relation = self.relation(self.draw.randint(1, 3))
        is_job = isinstance(relation.rows, vocabulary.Job)
        if is_job and self.chance(0.3):
            return relation.rows, relation.sql
        endings = ["", " asc", " desc", " DESC", " nulls first", " desc NULLS FIRST", " nulls last"]
        if not (sortable := [name for name, kind in relation.kinds.items() if kind != "list"]):
            return vocabulary.order("sorted", relation.rows, []), relation.sql
        names = self.draw.choices(sortable, k=self.draw.randint(1, 3))
        terms = [name + self.draw.choice(endings) for name in names]
        sql = f"from ({relation.sql}) order by {', '.join(terms)}"
        if is_job and self.chance(0.3):
            return vocabulary.ordered(relation.rows, terms), sql
        limit = self.draw.choice([None, None, None, 0, 1, 4, 4])
        job = vocabulary.order("sorted", relation.rows, terms, limit)
        return job, sql if limit is None else f"{sql} limit {limit}"


def _joined(rows, left, kind, right, pairs):
    dropped = [b for _, b in pairs] if kind in ("inner", "left") else right.kinds
    kinds = left.kinds | {name: each for name, each in right.kinds.items() if name not in dropped}
    on = " and ".join(f"{a} = {b}" for a, b in pairs)
    sql = f"select {', '.join(kinds)} from ({left.sql}) {kind} join ({right.sql}) on {on}"
    return Relation(rows, sql, kinds)


def _grouped(job, relation, key, outputs):
    columns = {name: Value(None, name, relation.kinds[name]) for name in key} | outputs
    sql = f"select {_listed(columns)} from ({relation.sql}) group by ({', '.join(key)})"
    return Relation(job, sql, _kinds(columns))


def _expressions(values):
    return {name: value.expression for name, value in values.items()}


def _kinds(values):
    return {name: value.kind for name, value in values.items()}


def _listed(values):
    return ", ".join(f"{value.sql} as {name}" for name, value in values.items())
