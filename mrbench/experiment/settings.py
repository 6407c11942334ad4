"""The options of a run, as typed on a command line or passed from Python."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from distributed import Client
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    model_validator,
)
from pydantic_core import to_jsonable_python

from mrbench.checks.postgres import Server
from mrbench.checks.ranking import ranking
from mrbench.cluster.scripts import DEADLINE_VARIABLE
from mrbench.cluster.site import Site
from mrbench.cluster.sitefile import load_site, parse_site
from mrbench.engines.dask.cluster.held import HeldCluster
from mrbench.errors import UsageError
from mrbench.files import expanded
from mrbench.limits import ENOUGH_MEMORY, LARGEST_SF, MOST_MAPS, MOST_REDUCERS
from mrbench.options import as_list
from mrbench.plan import Job, Parameters, Query
from mrbench.plan.broadcast import broadcast
from mrbench.plan.own import Plan, as_plan
from mrbench.queries import DEFAULT, catalogs
from mrbench.queries.base import Workload
from mrbench.queries.choice import choose_workload
from mrbench.queries.own.catalog import numbered
from mrbench.records.setup import site_setup
from mrbench.storage.dataset import Format
from mrbench.units import Duration, Size

RESULTS = Path("results")
DEFAULT_SF = 0.1
_CATALOG = catalogs()[DEFAULT]
CHECKED_UP_TO_SF = 10
_PAPER = {"sf": [1, 3], "nodes": [8, 16], "maps": [40, 60, 80, 100]}


def _query_numbers(value: object) -> list[int]:
    numbers: list[int] = []
    for item in as_list(value):
        if str(item).lower() == "quick":
            numbers += _CATALOG.quick
            continue
        match = re.fullmatch(r"q?(\d\d?)(?: *- *q?(\d\d?))?", str(item), re.IGNORECASE)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(item)
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers


def _plans(value: object) -> list[Plan]:
    if value in ([], ()):  # a pattern that matched no file must not start all 22
        raise UsageError("plans is empty: give at least one, or leave it out")
    return [as_plan(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _folder(value: object) -> object:
    if value == "":  # an unset shell variable, which would mean the current folder
        raise ValueError(value)
    return expanded(value) if isinstance(value, str | Path) else value


def _parameter(label: str) -> tuple[int, str]:
    match = re.fullmatch(r"q(\d{1,3})\.(\w+)", label.strip().lower())
    if not match:
        raise UsageError(f"no parameter {label!r}: names look like q9.color")
    return int(match[1]), match[2]


def _default_cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return expanded(os.environ.get("MRBENCH_CACHE") or Path(base, "mrbench"))


Folder = Annotated[Path, BeforeValidator(_folder)]
T = TypeVar("T")
Sweep = Annotated[
    list[T],
    Field(min_length=1),
    BeforeValidator(as_list),
    AfterValidator(lambda values: list(dict.fromkeys(values))),
]


class Settings(BaseModel):
    """Each description completes the sentence "--option must be ..."."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)
    verb: ClassVar[str] = "run"

    sf: Sweep[Annotated[float, Field(ge=0.0001, le=LARGEST_SF)]] = Field(
        [DEFAULT_SF], description="a scale factor from 0.0001 to 100000"
    )
    format: Format = Field("tbl", description="tbl or parquet")
    data: Folder | None = Field(None, description="a folder")
    queries: Annotated[
        Sweep[Annotated[int, Field(ge=1, le=22)]], BeforeValidator(_query_numbers)
    ] = Field(
        list(_CATALOG.queries), description="numbers from 1 to 22, such as 1,6,9-12, or quick"
    )
    plans: Annotated[list[InstanceOf[Plan]], BeforeValidator(_plans)] = []
    params: dict[str, Any] = Field({}, description="a mapping such as {'q9.color': 'red'}")
    seed: int | None = Field(None, description="a whole number")
    site: Site | Literal["local"] | None = Field(None, description="a site file, or local")
    scheduler: Annotated[str, Field(min_length=1), BeforeValidator(str)] | None = Field(
        None, description="a Dask scheduler's address or file"
    )
    client: Client | None = Field(None, description="a distributed.Client")
    cluster: HeldCluster | None = Field(None, description="what mrbench.open_cluster gave")
    nodes: Sweep[Annotated[int, Field(ge=1, le=10_000)]] | None = Field(
        None, description="a count from 1 to 10000"
    )
    maps: Sweep[Annotated[int, Field(ge=1, le=MOST_MAPS)]] | None = Field(
        None, description="a count from 1 to 1000000"
    )
    reduces: Sweep[Annotated[int, Field(ge=1, le=MOST_REDUCERS)]] | None = Field(
        None, description=f"a count from 1 to {MOST_REDUCERS}"
    )
    joins: Literal["shuffle", "broadcast"] = Field("shuffle", description="shuffle or broadcast")
    weak: bool = Field(False, description="true or false")
    preset: Literal["paper"] | None = Field(None, description="paper")
    cold: bool = Field(False, description="true or false")
    timeout: Duration | None = Field(None, description="a duration such as 90s or 10m")
    repeat: int = Field(3, ge=1, le=10_000, description="a count from 1 to 10000")
    #: A server's URL is kept here without its password.
    validation: str = Field("auto", alias="validate")
    baseline: Sweep[Literal["duckdb", "spark"]] = Field([], description="duckdb, spark or both")
    memory: Annotated[Size, Field(ge=ENOUGH_MEMORY)] | None = Field(
        None, description="at least 1GB, with a unit, such as 4GiB"
    )
    scratch: Folder | None = Field(None, description="a folder")
    cache: Folder = Field(default_factory=_default_cache, description="a folder")
    out: Folder | None = Field(None, description="a folder")
    label: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        None, description="1 to 200 characters"
    )
    _site_file: Path | None = None
    _server: Server | None = None

    @classmethod
    def of(cls, **options: object) -> Self:
        """None stands for an option's default."""
        given = {name: value for name, value in options.items() if value is not None}
        if given.get("preset") == "paper":
            fixed = {
                "sf": given.get("data"),
                "nodes": given.get("client") or given.get("scheduler"),
            }
            given = {name: value for name, value in _PAPER.items() if not fixed.get(name)} | given
        if isinstance(held := given.get("cluster"), HeldCluster):
            given = {"cache": held.cache} | given
        file, server = None, None
        if (validate := str(given.get("validate", "auto"))) not in ("auto", "duckdb", "off"):
            given["validate"] = (server := Server.at(validate)).url
        if given.get("site") not in (None, "local", ""):
            if isinstance(site := given["site"], Mapping):
                site = parse_site(site)
            else:
                site = load_site(file := expanded(str(site)))
            given = ({"cache": site.cache} if site.cache else {}) | given | {"site": site}
        try:
            settings = cls.model_validate(given)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            fields = {field.alias or key: field for key, field in cls.model_fields.items()}
            if name not in fields:
                raise UsageError(f"no option {name}: the options are {', '.join(fields)}") from None
            wanted = fields[name].description
            raise UsageError(f"--{name} must be {wanted}, not {given[name]!r}") from None
        settings._site_file, settings._server = file, server
        return settings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.data and (clash := sorted(self.model_fields_set & {"sf", "format"})):
            raise UsageError(f"--data has its own size and format: leave out --{clash[0]}")
        if self.weak and (self.data or self.preset or len(self.nodes or []) < 2):
            raise UsageError("--weak needs a list of --nodes, and neither --data nor --preset")
        places = [
            name for name in ("site", "scheduler", "client", "cluster") if getattr(self, name)
        ]
        if len(places) > 1:
            raise UsageError(f"give either --{places[0]} or --{places[1]}")
        if self.memory and self.batch_site:
            raise UsageError("with --site, memory is set in the site file")
        if self.cluster and (self.memory or self.scratch):
            raise UsageError("give memory and scratch to open_cluster")
        if (self.scheduler or self.client) and (
            self.memory or self.scratch or len(self.nodes or []) > 1
        ):
            raise UsageError("a cluster that is already up has its own memory, scratch and nodes")
        for label in self.params:  # a bad --param is refused before any work
            number = _parameter(label)[0]
            if number not in (*_CATALOG.queries, *self._own):
                raise UsageError(f"no parameter {label!r}: names look like q9.color")
            self.parameters(number)
        for number, plan in self._own.items():
            parameters, schemas = self.parameters(number), self.workload.schemas
            plan.check(parameters, schemas)
            if plan.sql:
                columns = ranking(self.query(number).sql(parameters), schemas).columns
                plan.check(parameters, schemas, columns)
        self.digests  # noqa: B018 - and so is a plan that cannot be hashed
        return self

    @cached_property
    def workload(self) -> Workload:
        own = [plan.build(self.parameters(number)) for number, plan in self._own.items()]
        return choose_workload(self.data, own, has_built_in=len(self.numbers) > len(own))

    @property
    def server(self) -> Server | None:
        return self._server

    @property
    def batch_site(self) -> Site | None:
        return self.with_scratch(self.site) if isinstance(self.site, Site) else None

    def with_scratch(self, site: Site) -> Site:
        return site.model_copy(
            update={"local_directory": str(self.scratch)} if self.scratch else {}
        )

    @property
    def _own(self) -> dict[int, Plan]:
        return numbered(self.plans)

    @property
    def numbers(self) -> list[int]:
        """Of all that is to run. Beside plans, queries run only if they are asked for."""
        asked = "queries" in self.model_fields_set or not self.plans
        return [*self.queries * asked, *self._own]

    @cached_property
    def digests(self) -> dict[int, str]:
        return {number: plan.digest(self.parameters(number)) for number, plan in self._own.items()}

    def query(self, number: int) -> Query:
        return self._own[number].query(number) if number in self._own else _CATALOG.queries[number]

    def plan(self, number: int, parameters: Parameters) -> Job:
        plan = self.query(number).plan(**parameters)
        return broadcast(plan) if self.joins == "broadcast" else plan

    def parameters(self, number: int, stream: int = 0) -> Parameters:
        """As in TPC-H, each concurrent stream draws its own, from the next seed."""
        named = ((*_parameter(label), value) for label, value in self.params.items())
        overrides = {name: value for query, name, value in named if query == number}
        return self.query(number).parameters(
            (self.seed or 0) + stream if stream else self.seed, overrides
        )

    def idle_params(self) -> list[str]:
        return [label for label in self.params if _parameter(label)[0] not in self.numbers]

    def checks(self, sf: float) -> bool:
        return self.validation != "off" and (self.validation != "auto" or sf <= CHECKED_UP_TO_SF)

    def identity(self) -> dict[str, Any]:
        """Gives the options that a resumed run must repeat, as JSON."""
        ignored = {"out", "cache", "scratch", "timeout", "params", "site", "scheduler", "client"}
        ignored |= {"cluster", "label", "plans"}
        ignored |= {"sf", "format"} if self.data else set()
        identity = self.model_dump(mode="json", by_alias=True, exclude=ignored)
        parameters = {f"q{number}": self.parameters(number) for number in self.numbers}
        return identity | {
            "data": self.data and str(self.data.resolve()),
            "site": self.batch_site and site_setup(self.batch_site.model_dump(mode="json")),
            "queries": self.numbers,
            "plans": {
                str(number): {"title": self.query(number).title, "digest": digest}
                for number, digest in self.digests.items()
            },
            "parameters": to_jsonable_python(parameters),
            "workload": self.workload.catalog.version,
            "workload_name": self.workload.catalog.name,
        }

    def arguments(self) -> list[str]:
        """The same settings for the command line, but for the site and where results go."""
        given = self.model_fields_set - {"site", "client", "cluster", "out", "params", "plans"}
        values = self.model_dump(include=given, by_alias=True)
        return [
            *(f"--{name}{_text(value)}" for name, value in values.items() if value is not False),
            *(f"--plan={plan.file}" for plan in self.plans),
            *(f"--param={label}={value}" for label, value in self.params.items()),
        ]

    def command(self) -> list[str] | None:
        """What gives these settings from any folder, if a command line can."""
        if self.client or self.cluster or (self.batch_site and not self._site_file):
            return None
        if not all(plan.file for plan in self.plans):
            return None
        site = self._site_file.absolute() if self._site_file else self.site
        # `run` would move the driver from its job to the login node, which is another set-up.
        submitted = self.batch_site and DEADLINE_VARIABLE in os.environ
        verbs = ["submit", self.verb] if submitted else [self.verb]
        return ["mrbench", *verbs, *self.arguments(), *([f"--site={site}"] if site else [])]


def _text(value: object) -> str:
    if value is True:
        return ""
    values = value if isinstance(value, list) else [value]
    return "=" + ",".join(map(_word, values))


def _word(value: object) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return str(value.absolute() if isinstance(value, Path) else value)
