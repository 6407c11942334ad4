"""Reference answers from a PostgreSQL server.

All happens in one transaction that is never committed, so even a killed run leaves nothing there.
"""

import io
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import unquote

import duckdb
import psycopg
import pyarrow as pa
from psycopg.conninfo import conninfo_to_dict
from pyarrow import csv

from mrbench.checks import views
from mrbench.checks.ranking import RANK, ranking
from mrbench.checks.reference import Reference, explained
from mrbench.errors import MrbenchError, UsageError
from mrbench.progress import Progress
from mrbench.queries.tpch.schema import SCHEMAS, TABLES
from mrbench.storage.dataset import Dataset

Connection = psycopg.Connection[tuple[Any, ...]]

_URL = re.compile(r"(postgres(?:ql)?://)(?:([^:@/?]*)(?::([^@/?]*))?@)?([^@?\s]*)(?:\?([^@\s]*))?")
_SECRETS = (
    "password",
    "sslpassword",
    "oauth_client_secret",
    "scram_client_key",
    "scram_server_key",
)
# It repeats nothing, since in a mistyped URL the password could be anywhere.
_NOT_A_URL = (
    "--validate must be auto, duckdb, off or a URL like postgresql://user@host/name. "
    "In a password, write @ as %40, / as %2F, ? as %3F and & as %26"
)
_CONNECT_S = 15
# PostgreSQL runs a correlated subquery once for each row: those of Q2, Q17, Q20, Q21 and Q22.
_INDEXES = [
    "lineitem (l_partkey, l_suppkey)",
    "lineitem (l_orderkey)",
    "orders (o_custkey)",
    "partsupp (ps_partkey)",
    *(
        f"{table} ({TABLES[table].names[0]})"
        for table in ("orders", "customer", "part", "supplier")
    ),
]


@dataclass(frozen=True)
class Server:
    url: str  # without its secrets, so it may be stored and printed
    secrets: dict[str, str] = field(repr=False)

    @classmethod
    def at(cls, url: str) -> Self:
        if not (match := _URL.fullmatch(url.strip())):
            raise UsageError(_NOT_A_URL)
        scheme, user, password, place, query = match.groups()
        pairs = [each.partition("=") for each in (query or "").split("&") if each]
        secrets = {"password": unquote(password)} if password else {}
        hidden = [pair for pair in pairs if unquote(pair[0]).lower() in _SECRETS]
        secrets |= {unquote(name).lower(): unquote(value) for name, _, value in hidden}
        kept = "&".join("".join(pair) for pair in pairs if pair not in hidden)
        public = f"{scheme}{f'{user}@' if user else ''}{place}{kept and f'?{kept}'}"
        try:
            conninfo_to_dict(public)
        except psycopg.Error:
            raise UsageError(_NOT_A_URL) from None
        if "password=" in public.lower():
            raise UsageError(_NOT_A_URL)
        return cls(public, secrets)

    def version(self) -> str:
        """Refuses a server that we cannot reach, or in which we may make no schema."""
        with self._own_schema(UsageError) as connection:
            return f"PostgreSQL {connection.info.parameter_status('server_version')}"

    def answers(self, dataset: Dataset, sqls: Sequence[str], progress: Progress) -> list[Reference]:
        with self._own_schema(MrbenchError) as connection:
            _load(connection, dataset, progress)
            with progress.bar("Computing reference answers in PostgreSQL", len(sqls)) as update:
                found = []
                for sql in sqls:
                    found.append(_answer(connection, sql))
                    update(len(found), "")
        return found

    @contextmanager
    def _own_schema(self, refusal: type[MrbenchError]) -> Iterator[Connection]:
        options: dict[str, Any] = self.secrets | {"client_encoding": "utf8"}
        options |= {} if "connect_timeout" in self.url else {"connect_timeout": _CONNECT_S}
        try:
            with closing(psycopg.connect(self.url, **options)) as connection:
                schema = f"mrbench_{uuid.uuid4().hex}"
                connection.execute(f"create schema {schema}; set local search_path = {schema}")
                connection.execute("set local standard_conforming_strings = on")
                connection.execute("set local statement_timeout = 0")
                connection.execute("set local work_mem = '64MB'; set local datestyle = iso")
                yield connection
                connection.rollback()
        except psycopg.Error as error:
            raise refusal(f"{self.url}: {' '.join(str(error).split())}") from None


def _load(connection: Connection, dataset: Dataset, progress: Progress) -> None:
    """Through DuckDB's readers, and not ours."""
    with (
        TemporaryDirectory() as scratch,
        progress.bar("Loading the data into PostgreSQL", len(TABLES) + 1) as update,
    ):
        for done, (table, schema) in enumerate(TABLES.items()):
            update(done, table)
            # The server's own collation would sort text otherwise than by its bytes.
            types = (
                views.sql_type(kind).replace("varchar", 'text collate "C"') for kind in schema.types
            )
            columns = ", ".join(map(" ".join, zip(schema.names, types, strict=True)))
            connection.execute(f"create unlogged table {table} ({columns})")
            with connection.cursor().copy(f"copy {table} from stdin (format csv, freeze)") as copy:
                for rows in _as_csv(dataset, table, Path(scratch)):
                    copy.write(rows)
        update(len(TABLES), "indexes")
        for index in _INDEXES:
            connection.execute(f"create index on {index}")
        connection.execute(f"analyze {', '.join(TABLES)}")


def _as_csv(dataset: Dataset, table: str, scratch: Path) -> Iterator[bytes]:
    try:
        with views.connect(dataset, scratch, threads=1) as files:
            for batch in files.table(table).to_arrow_reader(100_000):
                csv.write_csv(batch, rows := io.BytesIO(), csv.WriteOptions(include_header=False))
                yield rows.getvalue()
    except duckdb.Error as error:
        raise explained(error, dataset) from None


def _answer(connection: Connection, sql: str) -> Reference:
    found = ranking(sql, SCHEMAS)
    rows = connection.execute(found.for_postgresql().encode()).fetchall()
    columns = [[row[at] for row in rows] for at in range(len(found.columns) + 1)]
    # A quotient has no exact value, and each system cuts it off where it likes.
    arrays = (
        pa.array([v if v is None else float(v) for v in values], pa.float64())
        if inexact
        else pa.array(values)
        for values, inexact in zip(columns, [*found.inexact, False], strict=True)
    )
    return Reference(pa.table([*arrays], [*found.columns, RANK]), found.limit)
