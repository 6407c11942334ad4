"""PageRank, as the harness sees it."""

from dataclasses import replace

from mrbench.plan import Query
from mrbench.queries.base import Executor
from mrbench.queries.one_table import PLAIN, Generator, OneTable, splits_to_check
from mrbench.queries.pagerank import edges, generate
from mrbench.queries.pagerank.catalog import CATALOG, QUERY
from mrbench.queries.pagerank.plan import plan
from mrbench.storage.table import TableFile

_GENERATED = replace(PLAIN, separator="\t", skipped=1, start=len(generate.HEADER), syntax="csv")


def _as_generated(file: TableFile) -> TableFile:
    return replace(file, dialect=_GENERATED, names=edges.ENDS)


class PageRank(OneTable):
    catalog = CATALOG
    definition = edges.EDGES
    generator = Generator(
        1, core_seconds_per_sf=12, blocks=generate.blocks, described=_as_generated
    )

    def described(self, file: TableFile) -> TableFile:
        return edges.described(file)

    def checked_files(self, files: list[TableFile], executor: Executor) -> list[TableFile]:
        found = executor.map(edges.untidy_files, splits_to_check(files), "Checking every link")
        untidy = set().union(*found)
        return [edges.as_checked(file, untidy) for file in files]

    def warm_up_query(self) -> Query:
        return replace(QUERY, plan=lambda: plan(iterations=1))


create = PageRank
