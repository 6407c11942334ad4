"""Grep, as the harness sees it."""

from mrbench.queries.grep.catalog import CATALOG
from mrbench.queries.wordcount.text import TextWorkload


class Grep(TextWorkload):
    catalog = CATALOG


create = Grep
