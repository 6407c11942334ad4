"""A web graph like HiBench's: 40 links for each page on average, to Zipfian targets.

A tenth of the pages link nowhere. The others' numbers of links follow a power law. No page links to
itself, or twice to another. Only exact arithmetic is used, so every machine writes the same.
"""

import bisect
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.queries.one_table import BYTES_PER_SF

HEADER = b"# FromNodeId\tToNodeId\n"

_SEED = 1998
_CHUNK_PAGES = 4_096  # each chunk has its own seed, so that parts are made independently
_LINKS_PER_PAGE = 40
_DANGLING = 0.1
_MOST_LINKS = 100_000  # from one page


def page_count(sf: float) -> int:
    """Return the number of pages whose links take about a GB of text for each unit of `sf`."""

    def size(pages: int) -> float:
        # The shares of the sources and of the targets that have a second digit, a third and so on.
        shorter = [10**digits / pages for digits in range(1, len(str(pages)))]
        line = 4 + sum(2 - share - math.sqrt(share) for share in shorter)
        return _LINKS_PER_PAGE * pages * line

    return bisect.bisect(range(1, 1 << 48), sf * BYTES_PER_SF, key=size)


def blocks(sf: float, part: int, parts: int) -> Iterator[bytes | pa.Buffer]:
    """Yield a part's lines, as SNAP writes them. The graph is the same in any number of parts."""
    pages = page_count(sf)
    chunks = math.ceil(pages / _CHUNK_PAGES)
    yield HEADER
    for chunk in range(chunks * part // parts, chunks * (part + 1) // parts):
        sources, targets = (pa.array(each).cast(pa.string()) for each in _links(chunk, pages))
        lines = pc.binary_join_element_wise(sources, "\t", targets, "\n", "")
        yield lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()]


def _links(chunk: int, pages: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    bits = np.random.PCG64([_SEED, chunk])

    def uniform(count: int) -> NDArray[np.float64]:
        return np.asarray((bits.random_raw(count) >> 11) / 2**53)

    first = chunk * _CHUNK_PAGES
    count = min(_CHUNK_PAGES, pages - first)
    mean = _LINKS_PER_PAGE / (1 - _DANGLING)
    degrees = np.ceil(mean * (1 / np.sqrt(1 - uniform(count)) - 1)).clip(1, _MOST_LINKS)
    degrees[uniform(count) < _DANGLING] = 0
    sources = np.repeat(np.arange(count), degrees.astype(np.int64))
    # The square of a uniform number gives page r a share that is proportional to 1 / sqrt(r).
    targets = (np.square(uniform(len(sources))) * pages).astype(np.int64)
    links = np.sort(sources * pages + targets)
    sources, targets = np.divmod(links[np.diff(links, prepend=-1) > 0], pages)
    sources += first
    return sources[sources != targets], targets[sources != targets]
