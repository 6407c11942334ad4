"""The ways in which other TPC-H implementations have given wrong answers."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from mrbench.engines.inprocess import run_in_process
from mrbench.errors import DataError
from mrbench.queries.tpch.catalog import QUERIES
from tests.tables import answer, tiny

D = Decimal


def test_q15_returns_every_tied_supplier_though_floats_would_differ(tmp_path):
    assert 0.1 + 0.2 != 0.3
    prices = [(1, "0.10"), (1, "0.20"), (2, "0.30"), (3, "0.29")]
    data = tiny(
        tmp_path,
        supplier=[{"s_suppkey": key} for key in (1, 2, 3)],
        lineitem=[
            {"l_suppkey": key, "l_extendedprice": price, "l_shipdate": "1996-02-01"}
            for key, price in prices
        ],
    )
    assert [(row[0], row[-1]) for row in answer(data, 15)] == [(1, D("0.3")), (2, D("0.3"))]


def test_q6_keeps_the_discounts_on_both_edges(tmp_path):
    discounts = ["0.04", "0.05", "0.07", "0.08"]
    data = tiny(tmp_path, lineitem=[{"l_discount": d, "l_extendedprice": 100} for d in discounts])
    assert answer(data, 6) == [(12,)]
    assert answer(data, 6, discount="0.045") == [(9,)]


@pytest.mark.slow
def test_q11_fraction_is_exactly_one_over_the_number_of_suppliers(tmp_path):
    # Three suppliers make it 1/3, which no decimal is. Part 2 holds exactly a third.
    costs = {1: "100.01", 2: "100.00", 3: "99.99"}
    data = tiny(
        tmp_path,
        nation=[{"n_name": "GERMANY"}],
        supplier=[{"s_suppkey": key} for key in (1, 2, 3)],
        partsupp=[{"ps_partkey": key, "ps_supplycost": cost} for key, cost in costs.items()],
    )
    assert answer(data, 11) == [(1, D("100.01"))]
    assert [row[0] for row in answer(data, 11, fraction="0.3333")] == [1, 2]
    assert [row[0] for row in answer(data, 11, fraction="1e-15")] == [1, 2, 3]


def test_q13_counts_no_orders_as_zero_even_in_reducers_without_orders(tmp_path):
    data = tiny(
        tmp_path,
        customer=[{"c_custkey": key} for key in range(1, 21)],
        orders=[{"o_custkey": 1}, {"o_custkey": 2, "o_comment": "special requests"}],
    )
    assert answer(data, 13, reduces=16) == [(0, 19), (1, 1)]


def test_q13_matches_its_words_in_order_and_literally(tmp_path):
    comments = ["requests are special", "special little requests", "100% a_b", "100 percent axb"]
    data = tiny(tmp_path, orders=[{"o_comment": comment} for comment in comments])
    assert answer(data, 13) == [(3, 1)]
    assert answer(data, 13, word1="100%", word2="a_b") == [(3, 1)]


def test_q16_counts_a_supplier_once_across_splits_and_matches_complaints_in_order(tmp_path):
    comments = {1: "fine", 2: "Customer made Complaints", 3: "Complaints of a Customer"}
    data = tiny(
        tmp_path,
        part=[{"p_partkey": key, "p_size": 9} for key in range(30)],
        supplier=[{"s_suppkey": key, "s_comment": text} for key, text in comments.items()],
        partsupp=[{"ps_partkey": p, "ps_suppkey": s} for p in range(30) for s in comments],
    )
    assert answer(data, 16, maps=10, reduces=7) == [("x", "x", 9, 2)]


@pytest.mark.slow
def test_anti_joins_with_nothing_to_exclude_keep_every_row(tmp_path):
    data = tiny(
        tmp_path,
        part=[{"p_size": 9}],
        customer=[
            {"c_custkey": key, "c_phone": "13-1", "c_acctbal": balance}
            for key, balance in [(2, 1), (3, 5), (4, 6), (5, 4), (6, -90)]
        ],
    )
    assert answer(data, 16) == [("x", "x", 9, 1)]
    assert answer(data, 22, reduces=16) == [("13", 2, 11)]  # 4 is the average, and not above it


def test_a_null_key_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"orders\.tbl, line 2: o_custkey: empty or NULL"):
        tiny(tmp_path, orders=[{}, {"o_custkey": ""}])


@pytest.mark.slow
@pytest.mark.parametrize("number", [6, 14, 17, 19])
def test_a_sum_of_no_rows_is_one_null(tmp_path, number):
    assert answer(tiny(tmp_path), number) == [(None,)]


@pytest.mark.slow
@pytest.mark.parametrize("number", sorted(set(QUERIES) - {1, 6, 13, 14, 17, 19}))
def test_queries_that_match_nothing_return_no_rows(tmp_path, number):
    assert answer(tiny(tmp_path), number) == []


def test_shares_are_zero_without_a_numerator_and_null_without_a_denominator(tmp_path):
    sold = {"l_shipdate": "1995-09-02"}
    assert answer(tiny(tmp_path / "a", lineitem=[sold]), 14) == [(0,)]
    assert answer(tiny(tmp_path / "b", lineitem=[sold | {"l_extendedprice": 0}]), 14) == [(None,)]


def test_q17_leaves_out_a_quantity_of_exactly_a_fifth(tmp_path):
    quantities = {1: [3, 27], 2: [3, 28]}  # a fifth of the average is 3, then 3.1
    data = tiny(
        tmp_path,
        part=[{"p_partkey": p, "p_brand": "Brand#23", "p_container": "MED BOX"} for p in (1, 2)],
        lineitem=[
            {"l_partkey": part, "l_quantity": quantity, "l_extendedprice": part}
            for part, each in quantities.items()
            for quantity in each
        ],
    )
    assert answer(data, 17) == [(D("0.285714285714286"),)]


@pytest.mark.slow
@pytest.mark.parametrize(("number", "limit"), [(2, 100), (3, 10), (10, 20), (18, 100), (21, 100)])
def test_a_tie_at_the_limit_gives_the_same_rows_for_any_task_counts(tmp_path, number, limit):
    keys = range(150, 0, -1)
    late = {"l_shipdate": "1996-01-01", "l_receiptdate": "1996-01-02", "l_returnflag": "R"}
    order = {"o_orderdate": "1993-11-01", "o_orderstatus": "F"}
    data = tiny(
        tmp_path,
        region=[{"r_name": "EUROPE"}],
        nation=[{"n_name": "SAUDI ARABIA"}],
        supplier=[{"s_suppkey": k, "s_name": f"s{k}"} for k in keys],
        part=[{"p_partkey": k, "p_size": 15, "p_type": "BRASS"} for k in keys],
        partsupp=[{"ps_partkey": k, "ps_suppkey": k} for k in keys],
        customer=[{"c_custkey": k, "c_mktsegment": "BUILDING"} for k in keys],
        orders=[order | {"o_orderkey": k, "o_custkey": k} for k in keys],
        lineitem=[
            {"l_orderkey": k, "l_quantity": 200} | item
            for k in keys
            for item in (late | {"l_suppkey": k}, {"l_suppkey": 999})
        ],
    )
    first = answer(data, number, maps=1, reduces=1)
    assert len(first) == limit
    assert answer(data, number, maps=9, reduces=5) == first


def around(*bounds):
    """Each bound, and the days on both sides of it."""
    return [date.fromisoformat(bound) + timedelta(step) for bound in bounds for step in (-1, 0, 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "days", "overrides", "kept"),
    [
        (1, around("1998-09-02"), {}, "110"),
        (3, around("1995-03-15"), {}, "001"),
        (6, around("1996-01-01", "1997-01-01"), {"date": "1996-01-01"}, "011100"),  # a leap year
        (7, around("1995-01-01", "1996-12-31"), {}, "011110"),
        (14, around("1995-01-31", "1995-02-28"), {"date": "1995-01-31"}, "011100"),
        (15, around("1996-01-01", "1996-04-01"), {}, "011100"),
        (20, around("1994-01-01", "1995-01-01"), {"nation": "FRANCE", "color": "x"}, "011100"),
    ],
)
def test_ship_date_bounds(tmp_path, number, days, overrides, kept):
    def has_rows(day):
        data = tiny(
            tmp_path / str(day),
            nation=[{"n_name": "FRANCE"}, {"n_nationkey": 2, "n_name": "GERMANY"}],
            customer=[{"c_nationkey": 2, "c_mktsegment": "BUILDING"}],
            lineitem=[{"l_shipdate": day, "l_discount": "0.06"}],
        )
        return answer(data, number, **overrides) not in ([], [(None,)])

    assert "".join(str(int(has_rows(day))) for day in days) == kept


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "days", "overrides", "kept"),
    [
        (4, around("1993-07-01", "1993-10-01"), {}, "011100"),
        (5, around("1994-01-01", "1995-01-01"), {"region": "x"}, "011100"),
        (8, around("1995-01-01", "1996-12-31"), {"region": "x", "type": "x"}, "011110"),
        (10, around("1993-10-01", "1994-01-01"), {}, "011100"),
        (12, around("1994-01-01", "1995-01-01"), {"shipmode1": "x"}, "011100"),
    ],
)
def test_order_and_receipt_date_bounds(tmp_path, number, days, overrides, kept):
    def has_rows(day):
        item = {"l_shipdate": "1990-01-01", "l_commitdate": "1991-01-01", "l_returnflag": "R"}
        data = tiny(
            tmp_path / str(day),
            orders=[{"o_orderdate": day}],
            lineitem=[item | {"l_receiptdate": day}],
        )
        return bool(answer(data, number, **overrides))

    assert "".join(str(int(has_rows(day))) for day in days) == kept


def test_keys_past_32_bits_stay_distinct(tmp_path):
    keys = [3_000_000_002, 3_000_000_002 + 2**32, 2**63 - 1]
    data = tiny(
        tmp_path,
        orders=[{"o_orderkey": key} for key in keys],
        lineitem=[{"l_orderkey": key, "l_quantity": 301 + at} for at, key in enumerate(keys)],
    )
    assert [(row[2], row[5]) for row in answer(data, 18)] == list(
        zip(keys, [301, 302, 303], strict=True)
    )


def test_a_key_that_wrapped_negative_is_refused(tmp_path):
    with pytest.raises(DataError, match="o_orderkey is -1294967294"):
        tiny(tmp_path, orders=[{"o_orderkey": 3_000_000_002 - 2**32}])


@pytest.mark.slow
@pytest.mark.parametrize("maps", [1, 40])
def test_sums_past_63_bits_are_exact(tmp_path, maps):
    item = {"l_extendedprice": "99999999999.99", "l_discount": "0.01", "l_tax": "0.07"}
    data = tiny(tmp_path, lineitem=[item] * 1000)
    ((*_, charge, _, _, _, rows),) = answer(data, 1, maps=maps)
    millionths = 9_999_999_999_999 * 99 * 107 * rows
    assert millionths > 2**63
    assert charge == D(millionths).scaleb(-6)


def test_the_largest_legal_price_is_exact(tmp_path):
    """DuckDB raises on this row, so the expected value is worked out here."""
    data = tiny(tmp_path, lineitem=[{"l_extendedprice": "9999999999999.99", "l_tax": "0.08"}] * 3)
    charge = run_in_process(QUERIES[1].plan(), data)["sum_charge"][0].as_py()
    assert charge == D("9999999999999.99") * D("1.08") * 3


@pytest.mark.slow
@pytest.mark.parametrize("number", [9, 15, 18])
def test_inner_joins_drop_keys_that_point_nowhere(tmp_path, number):
    item = {"l_orderkey": 7, "l_suppkey": 7, "l_shipdate": "1996-02-01", "l_quantity": 400}
    data = tiny(tmp_path, part=[{"p_name": "green"}], lineitem=[item])
    assert answer(data, number) == []


def test_q21_counts_each_late_item_of_the_only_late_supplier(tmp_path):
    late = {"l_receiptdate": "1994-07-01"}
    orders = {
        1: [late | {"l_suppkey": 1}, late | {"l_suppkey": 1}, {"l_suppkey": 2}],
        2: [late | {"l_suppkey": 1}, late | {"l_suppkey": 2}],  # not alone
        3: [late | {"l_suppkey": 1}, {"l_suppkey": 1}],  # no other supplier
    }
    data = tiny(
        tmp_path,
        nation=[{"n_name": "SAUDI ARABIA"}],
        orders=[{"o_orderkey": key, "o_orderstatus": "F"} for key in orders],
        lineitem=[item | {"l_orderkey": key} for key, items in orders.items() for item in items],
    )
    assert answer(data, 21, maps=7) == [("x", 2)]
