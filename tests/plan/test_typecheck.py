import functools

import pytest

import mrbench
from mrbench.cli.main import main
from mrbench.errors import UsageError
from mrbench.plan import (
    Job,
    Scan,
    col,
    count,
    count_distinct,
    group,
    join,
    order,
    ordered,
    sum_of,
    total,
)
from mrbench.plan.typecheck import check_types
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.queries.tpch.schema import SCHEMAS

PART, NATION = Scan("part"), Scan("nation")
SIZES = PART.select("p_partkey", "p_size")
WORDS = PART.select(words=col.p_name.split())


def counted(rows):
    return total("all", rows, n=count())


def where(condition):
    return counted(PART.select("p_size", where=condition))


def never(table):
    raise AssertionError("a user's function was called before the run")


# fmt: off
REFUSED = [
    (lambda: counted(Scan("parts")), "in job all, no table parts: the tables are region, nation"),
    (lambda: counted(Scan("new_orders")), "no table new_orders"),
    (lambda: counted(PART.attach(Scan("nations"))), "no table nations: the tables are"),
    (lambda: counted(PART.select("p_sise")), "no column p_sise: the columns are p_partkey"),
    (lambda: counted(SIZES.select("p_name")), "p_name: the columns are p_partkey, p_size$"),
    (lambda: group("g", SIZES, ["size"]), "in job g, no column size"),
    (lambda: order("top", SIZES, ["p_size descending"]), "in job top, no column p_size descending"),
    (lambda: ordered(counted(PART), ["m"]), "in job all, no column m: the columns are n$"),
    (lambda: count_distinct("c", SIZES, [], "size", "n"), "no column size"),
    (lambda: join("j", SIZES.by("p_key"), NATION.by("n_nationkey")), "in job j, no column p_key"),
    (lambda: counted(SIZES.lookup(NATION.by("n_key"), "p_size")), "no column n_key"),
    (lambda: join("j", SIZES.by("p_size"), SIZES.by("p_size")), "j, both inputs have p_partkey"),
    (lambda: counted(NATION.attach(NATION.select("n_name"))), "both inputs have n_name"),
    (lambda: join("j", SIZES.by("p_size"), NATION.by("n_name")), "which is int32, to n_name"),
    (lambda: Job("j", [SIZES.by("p_size"), NATION.by("n_name")], max), "cannot join p_size"),
    (lambda: join("j", PART, NATION), "has no key"),
    (lambda: counted(PART.lookup(NATION, "p_size")), "needs a side with one key"),
    (lambda: Job("j", [PART], never), "needs a list of maps"),
    (lambda: where(col.p_size), "in job all, where needs a condition, but p_size is int32"),
    (lambda: where("p_size > 3"), "where needs a condition"),
    (lambda: where(col.p_size == "7"), "cannot compute p_size = '7', where p_size is int32 and"),
    (lambda: where(col.p_retailprice > "7"), "cannot compute p_retailprice > '7'"),
    (lambda: where(col.p_name & (col.p_size > 1)), "p_name is string"),
    (lambda: where(col.p_size.starts_with("1")), "p_size is int32"),
    (lambda: where(col.p_name.is_in([1, 2])), "p_name is string"),
    (lambda: where(col.p_name.is_in(["a", 2])), "constants of one type"),
    (lambda: where(col.p_name.is_in([col.p_type])), "is_in takes constants"),
    (lambda: where(col.p_name.is_in([None])), "None is not a value"),
    (lambda: where(col.p_name == None), r"to test for NULL, use is_null\(\)"),  # noqa: E711
    (lambda: where(col.p_retailprice > 0.5), r'write Decimal\("0.5"\), or cast'),
    (lambda: where(col.p_size > [1]), r"\[1\] cannot be a constant"),
    (lambda: where(col.p_name.matches("a(b")), r"regular expression a\(b \(missing \)"),
    (lambda: where(col.p_name.matches("(?=a)")), "RE2, which has no look-around"),
    (lambda: where(col.p_name.group("(a)(?:b)", 2) == ""), "has no group 2: .* to 1$"),
    (lambda: where(col.p_size.matches("1")), "p_size is int32"),
    (lambda: where(col.p_name.split("").length() > 1), "split needs some text"),
    (lambda: where(col.p_name.item(0) == ""), r"item\(p_name, 0\), where p_name is string"),
    (lambda: where(col.p_name.cast("number") > 1), "'number' is not a type: write int, float"),
    (lambda: where(col.p_size.cast("date").year() > 1), "cannot compute cast.p_size as date32"),
    (lambda: where(col.p_name.parse_timestamp("%S.%f").hour() > 1), "has %f, and may have only"),
    (lambda: where(col.p_name.truncate("days").hour() > 1), "truncate takes one of year, month"),
    (lambda: counted(PART.explode("p_name")), "explode needs a list, but p_name is string"),
    (lambda: counted(PART.explode("words")), "no column words"),
    (lambda: group("g", WORDS, "words"), "in job g, cannot group, join or order by words"),
    (lambda: order("top", WORDS, "words"), "use item or explode first"),
    (lambda: Job("j", [WORDS.by("words")], never), "cannot group, join or order by words"),
    (lambda: where(col.p_size.only_if(col.p_size) > 1), "cannot compute .p_size if p_size."),
    (lambda: where(col.p_size.fill_null("none") > 1), "cannot compute coalesce"),
    (lambda: where(col.p_size > sum_of(col.p_size)), r"sum\(p_size\) cannot be used in a select"),
    (lambda: total("t", PART, n=sum_of(count())), "inside another aggregate"),
    (lambda: total("t", PART, n=sum_of(col.p_name)), r"sum\(p_name\), where p_name is string"),
    (lambda: total("t", PART, n=count("p_name")), "write col.p_name"),
    (lambda: total("t", PART), "job t has neither a key nor outputs"),
    (lambda: group("g", PART, ["p_size"], name=col.p_name), "p_name is neither a key nor inside"),
    (lambda: group("g", PART, ["p_size"], p_size=count()), "a key and an output named p_size"),
    (lambda: count_distinct("c", PART, ["p_size"], "p_name", "p_size"), "an output named p_size"),
    (lambda: group("g", PART, [col.p_size]), "job g takes the names of columns"),
    (lambda: counted(PART.select(["p_size"])), "select takes the names of columns"),
    (lambda: order("top", SIZES, ["p_size"], limit=-1), "job top needs a limit .* not -1"),
    (lambda: order("top", SIZES, ["p_size"], limit=2.5), "job top needs a limit"),
    (lambda: order("top", PART.select(), []), "an answer with no columns"),
    (lambda: counted(PART.apply(col.p_size > 1)), "is not a function"),
    (lambda: Job("j", [PART.by(), PART.by()], never), "never cannot be called with its 2 tables"),
    (lambda: order("top", counted(PART.apply(never)), ["m"]), "no column m: the columns are n$"),
]
# fmt: on


@pytest.mark.parametrize(("plan", "message"), REFUSED)
def test_a_plan_that_cannot_run_is_refused_with_its_cause(plan, message):
    with pytest.raises(UsageError, match=message):
        mrbench.explain(plan)


@pytest.mark.parametrize("joins", ["shuffle", "broadcast"])
@pytest.mark.parametrize("command", ["explain", "run --plan", "submit --site=site.yaml --plan"])
def test_every_command_refuses_it_before_it_starts_anything(
    command, joins, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.yaml").write_text("scheduler: slurm\ncores: 2\nmemory: 4GiB\n")
    (tmp_path / "bad.py").write_text(
        "from mrbench.plan import *\nplan = group('sizes', Scan('part'), ['p_sise'])"
    )
    assert main([*command.split(), "bad.py", f"--joins={joins}"]) == 2
    assert "in job sizes, no column p_sise" in " ".join(capsys.readouterr().err.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.py", "site.yaml"]


def test_evaluate_refuses_it_before_it_makes_data(tmp_path):
    with pytest.raises(UsageError, match="in job all, no column p_sise"):
        mrbench.evaluate(counted(PART.select("p_sise")), cache=tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_users_function_is_never_called_and_may_give_any_columns():
    @functools.wraps(lambda table, threshold: table)
    def decorated(table):
        return never(table)

    made = Job("own", [PART.apply(decorated).by("anything", combine=never)], never)
    pairs = join("pairs", made.select("key", size=col.other + 1).by("key"), NATION.by("n_name"))
    check_types(
        ordered(group("sums", pairs, ["n_regionkey"], n=sum_of(col.size)), ["n desc"]), SCHEMAS
    )


@pytest.mark.parametrize("number", QUERIES)
def test_the_queries_pass(number):
    check_types(QUERIES[number].plan(), SCHEMAS)
