"""Brings the records of an earlier format up to date as they are read. No file is rewritten.

To change the format, raise FORMAT_VERSION and add a Migration from the version before it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mrbench.records.environment import Environment, scratch_folder
from mrbench.records.format import FORMAT_VERSION, SCHEMAS


@dataclass(frozen=True)
class Migration:
    """The changes from one format version to the next."""

    #: By table. They are empty in older runs, which did not measure them.
    added_columns: dict[str, list[str]]
    #: Takes an environment and its run's settings.
    environment: Callable[[Environment, dict[str, Any]], Environment]


def _add_setup(environment: Environment, settings: dict[str, Any]) -> Environment:
    if site := environment["cluster"].get("site"):
        scratch = {site["local_directory"] or "$TMPDIR"}
    else:
        folders = (scratch_folder(each["scratch"]) for each in environment["workers"].values())
        # Version 1 did not record the job's id, which a batch system puts into such paths.
        scratch = {re.sub(r"\d{4,}", "$JOB_ID", folder) for folder in folders}
    unknown = dict.fromkeys(["source", "scratch_mount", "data_mount", "variables", "dask"])
    return environment | {
        "code": {"commit": None, "source": None},
        "options": {name: settings[name] for name in ("cold", "joins", "memory")},
        "host_setups": [unknown | {"scratch": folder} for folder in sorted(scratch)],
        "scheduler": {"cpu": None, "dask": None},
    }


#: By the version that each starts from.
_MIGRATIONS = {
    1: Migration(
        added_columns={
            "queries": ["unexplained_s"],
            "stages": ["unexplained_s", "bytes_fetched"],
            "tasks": ["bytes_fetched"],
        },
        environment=_add_setup,
    )
}


def _since(version: int) -> list[Migration]:
    return [_MIGRATIONS[each] for each in range(version, FORMAT_VERSION)]


def migrated_table(table: pa.Table, part: str, version: int) -> pa.Table:
    """Gives the table today's columns. Raises ValueError if it lacked those of its own version."""
    schema = SCHEMAS[part]
    for migration in _since(version):
        for name in migration.added_columns.get(part, []):
            column = schema.field(name)
            table = table.append_column(column, pa.nulls(len(table), column.type))
    if unlike := sorted(column.name for column in set(table.schema) ^ set(schema)):
        raise ValueError(f"its column {unlike[0]} is not as results format {version} has it")
    return table.select(schema.names)


def migrated_environment(
    environment: Environment, settings: dict[str, Any], version: int
) -> Environment:
    for migration in _since(version):
        environment = migration.environment(environment, settings)
    return environment
