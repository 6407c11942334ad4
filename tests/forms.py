"""The ways in which people's tools write a table. Each takes the rows, a folder and a name."""

import gzip
import io

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from mrbench.queries.tpch.schema import CODES, TABLES
from tests.tables import dbgen, read_table


def rewritten(dataset, folder, form):
    folder.mkdir(exist_ok=True)
    for name in TABLES:
        form(read_table(dataset, name), folder, name)
    return folder


def edited(change, suffix=".tbl"):
    return lambda table, folder, name: write(folder / f"{name}{suffix}", change(dbgen(table)))


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.output_stream(path) as file:  # compressed, if its name says so
        file.write(data)


def thirds(table):
    size = -(-len(table) // 3)
    return enumerate((table.slice(at, size) for at in range(0, len(table), size)), start=1)


def chunks(pattern):
    def form(table, folder, name):
        for number, rows in thirds(table):
            write(folder / pattern.format(name=name, number=number), dbgen(rows))

    return form


def dealt(table, folder, name):
    for at in range(2):
        write(folder / f"{name}-0000{at}-of-00002.tbl", dbgen(table[at::2]))


def as_csv(suffix=".csv", change=lambda table: table, **options):
    def form(table, folder, name):
        with pa.output_stream(folder / f"{name}{suffix}") as file:
            csv.write_csv(change(table), file, csv.WriteOptions(**options))

    return form


def spark_csv(table, folder, name):
    (folder / name).mkdir()
    for number, rows in thirds(table):
        csv.write_csv(rows, folder / name / f"part-{2 * number:05}-4fa1-c000.csv")
    for marker in ("_SUCCESS", ".part-00002-4fa1-c000.csv.crc", "part-00000-4fa1-c000.csv"):
        (folder / name / marker).touch()


def pandas_csv(table, folder, name):
    retyped(table, pa.types.is_decimal, doubles).to_pandas().to_csv(folder / f"{name}.csv")


def retyped(table, chosen, change):
    columns = (change(each) if chosen(each.type) else each for each in table.columns)
    return pa.table([*columns], table.column_names)


def doubles(column):
    return column.cast("string").cast("double")


def padded(table):
    columns = {
        n: pc.utf8_rpad(table[n], 60) if n in CODES else table[n] for n in table.column_names
    }
    return pa.table(columns)


def shouting(table):
    return table.rename_columns([name.upper() for name in table.column_names])


def renamed(spell):
    """`spell` gets a column's place and name."""
    return lambda table: table.rename_columns(
        [spell(*each) for each in enumerate(table.schema.names)]
    )


unprefixed = renamed(lambda at, name: name.partition("_")[2])


def respelled(chosen, spell):
    def change(column):
        return pa.array(map(spell, column.to_pylist()), pa.string())

    return lambda table: retyped(table, chosen, change)


midnights = respelled(pa.types.is_date, "{} 00:00:00".format)
zoned_midnights = respelled(pa.types.is_date, "{}T00:00:00.000+09:00".format)
float_keys = respelled(pa.types.is_integer, "{}.0".format)


def is_number(kind):
    return pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def edited_csv(edit, change=lambda table: table, suffix=".csv", **options):
    def form(table, folder, name):
        csv.write_csv(change(table), data := io.BytesIO(), csv.WriteOptions(**options))
        write(folder / f"{name}{suffix}", edit(data.getvalue()))

    return form


def with_empty_rows(separator):
    """At the start, in the middle, where no cheap look reaches, and at the end."""

    def edit(data):
        lines = data.splitlines(keepends=True)
        width = lines[0].count(separator)
        rows = [
            b"  \t ",
            separator * width,
            separator,
            separator * 40,
            b" " + (separator + b" ") * width,
        ]
        empty = b"".join(row + b"\n" for row in [*rows, separator.join([b'""'] * (width + 1))])
        middle = len(lines) // 2
        return b"".join([empty, *lines[:middle], empty, *lines[middle:], empty, b" "])

    return edit


def one_row_respelled(table, folder, name):
    middle = len(table) // 2
    parts = table[:middle], midnights(float_keys(table[middle : middle + 1])), table[middle + 1 :]
    write(folder / f"{name}.tbl", b"".join(map(dbgen, parts)))


def like_psql(table, folder, name):
    header, rows = "|".join(table.column_names), dbgen(table).replace(b"|\n", b"\n")
    write(folder / f"{name}.txt", f"{header}\n".encode() + rows + b"(%d rows)\n" % len(table))


def unquoted(data):
    return data.replace(b'"', b"")


TEXT_FORMS = {
    "dbgen": edited(lambda data: data),
    "no trailing pipe": edited(lambda data: data.replace(b"|\n", b"\n")),
    "blanks after the last pipe": edited(lambda data: data.replace(b"|\n", b"|  \n")),
    "crlf": edited(lambda data: data.replace(b"\n", b"\r\n")),
    "crlf and no pipe": edited(lambda data: data.replace(b"|\n", b"\r\n")),
    "mixed line ends": edited(lambda data: data.replace(b"\n", b"\r\n", 3) + b"\r\n"),
    "byte-order mark": edited(lambda data: b"\xef\xbb\xbf" + data),
    "no last newline": edited(lambda data: data[:-1]),
    "blank lines": edited(lambda data: b"\n" + data.replace(b"\n", b"\n\n\n", 7) + b"\n\n"),
    "crlf and blank lines": edited(lambda data: data.replace(b"\n", b"\r\n\r\n")),
    "pipes in a .csv": edited(lambda data: data, ".csv"),
    "gzip": edited(lambda data: data, ".tbl.gz"),
    "zstd, marked and unended": edited(lambda data: b"\xef\xbb\xbf" + data[:-1], ".tbl.zst"),
    "gzip that its name hides": lambda table, folder, name: (folder / f"{name}.csv").write_bytes(
        gzip.compress(dbgen(table), 1)
    ),
    "bzip2": edited(lambda data: data, ".tbl.bz2"),
    "utf-16": edited_csv(lambda data: data.decode().encode("utf-16"), delimiter="\t"),
    "rows dealt out in turn": dealt,
    "dbgen's chunks": chunks("{name}.tbl.{number}"),
    "gzipped chunks": chunks("{name}.tbl.{number}.gz"),
    "a folder for each table": chunks("{name}/{name}.tbl.{number}"),
    "hive's files": chunks("{name}/00000{number}_0"),
    "csv": as_csv(),
    "csv without a header": as_csv(".csv.gz", include_header=False),
    "semicolons, capitals and another order": as_csv(
        change=lambda table: shouting(table.select(table.column_names[::-1])), delimiter=";"
    ),
    "quoted pipes": as_csv(".tbl", delimiter="|"),
    "padded text": as_csv(change=padded),
    "spark's csv": spark_csv,
    "pandas' csv, with its index": pandas_csv,
    "a header after a mark and a blank line": lambda table, folder, name: write(
        folder / f"{name}.tbl",
        b"\xef\xbb\xbf\r\n" + "|".join(table.column_names).encode() + b"\r\n" + dbgen(table),
    ),
    "cr": edited(lambda data: data.replace(b"\n", b"\r")),
    "cr, in gzipped csv": edited_csv(lambda data: data.replace(b"\n", b"\r"), suffix=".csv.gz"),
    "cr, cr and lf": edited_csv(lambda data: data.replace(b"\n", b"\r\r\n")),
    "empty rows": edited(with_empty_rows(b"|")),
    "empty rows in csv": edited_csv(with_empty_rows(b",")),
    "a title": edited_csv(lambda data: b'TPC-H, 5" disk\n"Saved 2024-05-01",,\n\n' + data),
    "sep=": edited_csv(lambda data: b"sep=;\r\n" + data, delimiter=";"),
    "sep= and no header": edited(lambda data: b"sep=|\n" + data),
    "psql": like_psql,
    "no prefixes": as_csv(change=unprefixed),
    "hive's names": as_csv(change=renamed(lambda at, name: f"t.{name}"), delimiter="\t"),
    "numbered columns": as_csv(change=renamed(lambda at, name: str(at))),
    "midnights": as_csv(change=midnights),
    "midnights in a zone": as_csv(change=zoned_midnights),
    "dates with slashes": as_csv(change=respelled(pa.types.is_date, "{:%Y/%m/%d}".format)),
    "trailing zeros": as_csv(change=respelled(is_number, "{:.6f}".format)),
    "keys like 1.0": as_csv(change=float_keys),
    "doubles in full": as_csv(change=respelled(is_number, lambda value: f"{float(value):.18e}")),
    "decimal commas": as_csv(
        change=respelled(pa.types.is_decimal, lambda value: str(value).replace(".", ",")),
        delimiter=";",
    ),
    "numbers aligned right": edited_csv(
        unquoted, respelled(is_number, "{:>12}".format), delimiter="|"
    ),
    "one row spelled otherwise": one_row_respelled,
}


def as_parquet(change, **options):
    return lambda table, folder, name: pq.write_table(
        change(table), folder / f"{name}.parquet", row_group_size=20_000, **options
    )


def casting(chosen, kind):
    return as_parquet(lambda table: retyped(table, chosen, lambda column: column.cast(kind)))


def narrow_integers(table):
    table = retyped(table, pa.types.is_int64, lambda column: column.cast("uint32"))
    if "l_quantity" in table.column_names:
        table = table.set_column(4, "l_quantity", table["l_quantity"].cast("int8"))
    return table


def from_pandas(table, folder, name):
    frame = retyped(table, pa.types.is_decimal, doubles).to_pandas(date_as_object=False)
    frame = frame.astype(dict.fromkeys(CODES & set(frame), "category"))
    frame.set_axis([f"row {at}" for at in frame.index]).to_parquet(folder / f"{name}.parquet")


def from_duckdb(table, folder, name):
    by = {"lineitem": "l_returnflag, l_tax", "orders": "o_orderpriority", "region": "r_regionkey"}
    options = f", partition_by ({by[name]})" if name in by else ""
    with duckdb.connect() as connection:
        connection.register("rows", table)
        path = folder / (name if name in by else f"{name}.parquet")
        connection.execute(f"copy rows to '{path}' (format parquet{options})")


def like_spark(table, folder, name):
    """A folder named like a file, with markers, an empty part and INT96 timestamps."""
    folder = folder / f"{name}.parquet" / "year=1995"
    folder.mkdir(parents=True)
    table = retyped(table, pa.types.is_date, lambda column: column.cast("timestamp[ns]"))
    for number, rows in [(0, table.slice(0, 0)), *thirds(table)]:
        path = folder / f"part-{number:05}-4fa1-c000.snappy.parquet"
        pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
        path.with_name(f".{path.name}.crc").write_text("crc")
    (folder.parent / "_SUCCESS").touch()


def like_trino(table, folder, name):
    """No prefixes, in the names of folders either, and files without a suffix."""
    by = ["orderstatus"] if name == "orders" else None
    template = "20240101_000000_00001_aaaaa_{i}"
    pq.write_to_dataset(unprefixed(table), folder / name, by, basename_template=template)


PARQUET_FORMS = {
    "wide decimals": casting(pa.types.is_decimal, pa.decimal128(38, 18)),
    "narrow decimals": casting(pa.types.is_decimal, pa.decimal64(12, 2)),
    "narrow integers": as_parquet(narrow_integers),
    "dates as strings": casting(pa.types.is_date, pa.string()),
    "dates as timestamps": casting(pa.types.is_date, pa.timestamp("ms", "UTC")),
    "large strings": casting(pa.types.is_string, pa.large_string()),
    "string views": casting(pa.types.is_string, pa.string_view()),
    "bytes": casting(pa.types.is_string, pa.binary()),
    "padded, with capitals": as_parquet(lambda table: shouting(padded(table))),
    "pandas": from_pandas,
    "duckdb, partitioned": from_duckdb,
    "like spark": like_spark,
    "polars-benchmark": as_parquet(renamed(lambda at, name: name.replace("l_comment", "comments"))),
    "trino": like_trino,
    "camel case": as_parquet(renamed(lambda at, name: name.title().replace("_", ""))),
    "columns by number": as_parquet(
        lambda table: renamed(lambda at, name: f"_c{at}")(
            table.append_column("", pa.nulls(len(table)))
        )
    ),
    "all text": casting(lambda kind: True, pa.string()),
    "text spelled otherwise": as_parquet(lambda table: float_keys(zoned_midnights(table))),
}


def mixed(table, folder, name):
    """Write each table in another of the forms that take the most allowing for."""
    forms = {
        "region": TEXT_FORMS["psql"],
        "nation": TEXT_FORMS["a title"],
        "supplier": PARQUET_FORMS["text spelled otherwise"],
        "customer": TEXT_FORMS["decimal commas"],
        "part": TEXT_FORMS["cr"],
        "partsupp": TEXT_FORMS["one row spelled otherwise"],
        "orders": PARQUET_FORMS["trino"],
        "lineitem": edited_csv(
            lambda data: b"sep=,\n" + with_empty_rows(b",")(data),
            lambda rows: unprefixed(float_keys(midnights(rows))),
        ),
    }
    forms[name](table, folder, name)
