"""Gets the reference answers that --validate asks for, each of them once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mrbench.checks.postgres import Server
from mrbench.checks.reference import Reference, ReferenceQuery, answer_within
from mrbench.engines.base import Engine
from mrbench.progress import Progress

CHECKED_UP_TO_SF = 10


class Oracle:
    """The source of reference answers. They stay on disk, so a long run's memory does not grow."""

    def __init__(self, validate: str | Server, cache: Path, progress: Progress) -> None:
        """Refuse a server that cannot be reached."""
        self._validate = validate
        self._cache = cache
        self._progress = progress
        self._server = validate if isinstance(validate, Server) else None
        self._server_version = self._server.version() if self._server else None

    def checks(self, sf: float) -> bool:
        """Say whether answers are checked at this size."""
        if self._validate == "auto":
            return sf <= CHECKED_UP_TO_SF
        return self._validate != "off"

    def note_if_too_large(self, sf: float) -> None:
        if self._validate == "auto" and not self.checks(sf):
            self._progress.note(
                f"Above SF {CHECKED_UP_TO_SF}, only --validate duckdb checks answers"
            )

    def answers(self, queries: Sequence[ReferenceQuery], engine: Engine) -> list[Reference]:
        """Answer from the cache, else from DuckDB on the workers or from the server.

        For a server, all the queries must be over one data set.
        """
        if self._server_version:
            queries = [replace(each, oracle_version=self._server_version) for each in queries]
        distinct = {_key(query): query for query in queries}
        cached = {key: query.cached(self._cache) for key, query in distinct.items()}
        found = {key: reference for key, reference in cached.items() if reference}
        if missing := [query for key, query in distinct.items() if key not in found]:
            for query, reference in zip(missing, self._compute(missing, engine), strict=True):
                query.store(reference, self._cache)
                found[_key(query)] = reference
        return [found[_key(query)] for query in queries]

    def _compute(self, queries: list[ReferenceQuery], engine: Engine) -> list[Reference]:
        if self._server:
            statements = [query.sql for query in queries]
            return self._server.answers(queries[0].dataset, statements, self._progress)
        answer = engine.with_resources(answer_within)
        return engine.map(answer, queries, "Computing reference answers")


def _key(query: ReferenceQuery) -> tuple[str, str]:
    return query.sql, query.fingerprint
