"""The ways in which people's tools write a table. Each takes the rows, a folder and a name."""

import gzip

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from mrbench.schema import CODES, TABLES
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


TEXT_FORMS = {
    "dbgen": edited(lambda data: data),
    "no trailing pipe": edited(lambda data: data.replace(b"|\n", b"\n")),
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
}
