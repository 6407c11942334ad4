"""Word count, as the harness sees it."""

from mrbench.queries.wordcount.catalog import CATALOG
from mrbench.queries.wordcount.text import TextWorkload


class WordCount(TextWorkload):
    catalog = CATALOG


create = WordCount
