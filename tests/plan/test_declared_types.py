import pickle

import pyarrow as pa
import pytest

from mrbench.plan import Scan, count, join, total
from mrbench.plan.describe import describe
from mrbench.plan.digest import plan_digest
from mrbench.plan.schema import TableSchema
from mrbench.plan.typecheck import check_types

COLUMNS = pa.schema({"status": pa.int64(), "url": pa.string()})


def schemas(provisional=False):
    return {"visits": TableSchema("visits", COLUMNS, provisional=provisional)}


def counted(**types):
    return total("all", Scan("visits", types=types), n=count())


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("int", pa.int64()),
        ("int32", pa.int32()),
        ("float", pa.float64()),
        ("TEXT", pa.string()),
        ("string", pa.string()),
        ("bool", pa.bool_()),
        ("date", pa.date32()),
        ("timestamp", pa.timestamp("us")),
        ("decimal(10, 2)", pa.decimal128(10, 2)),
        (pa.timestamp("ns", "UTC"), pa.timestamp("ns", "UTC")),
    ],
)
def test_a_type_is_named_plainly_or_given_as_arrows(name, kind):
    scan = Scan("visits", types={"a": name})
    assert scan.types == (("a", kind),)
    assert {pickle.loads(pickle.dumps(scan))} == {Scan("visits", {"a": kind})}


@pytest.mark.parametrize("name", ["whole", "decimal(40,2)", "decimal(2,3)", "decimal", int, None])
def test_a_bad_type_is_refused_with_its_column(name):
    with pytest.raises(ValueError, match="for column status of visits, "):
        counted(status=name)


def test_declared_types_are_explained_and_digested():
    assert "types    status is int64" in describe(counted(status="int"))
    plans = counted(), counted(status="int"), counted(status="int64"), counted(status="text")
    none, plain, arrow, other = (plan_digest(plan, "", None) for plan in plans)
    assert plain == arrow
    assert len({none, plain, other}) == 3


def test_a_plan_lists_its_scans_with_those_of_side_inputs():
    visits, codes = Scan("visits"), Scan("codes", types={"code": "int"})
    named = visits.lookup(codes.by("code"), on="status")
    plan = total("all", join("pairs", named.by("url"), visits.by("url")), n=count())
    assert plan.scans == [visits, codes]


def test_a_declared_type_must_be_the_final_one():
    assert check_types(counted(status="int"), schemas()) == ["n"]
    with pytest.raises(ValueError, match="status of visits is int64, but is declared as double"):
        check_types(counted(status="float"), schemas())


def test_a_sample_can_refuse_only_names():
    assert check_types(counted(status="float"), schemas(provisional=True)) == ["n"]
    with pytest.raises(ValueError, match="no column state: the columns are status, url"):
        check_types(counted(state="int"), schemas(provisional=True))
