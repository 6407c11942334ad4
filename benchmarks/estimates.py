"""Sets a dry run's estimates beside a real run on this machine. It exits with 1 if one is off.

python -m benchmarks.estimates --sf 10 --format parquet
"""

import argparse
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

import mrbench

_SIZES = 0.75, 1.25  # the least and the most that an estimate may be of the measurement
_TIMES = 0.5, 2


@contextmanager
def watching(folder: Path) -> Iterator[list[int]]:
    """Yield a list that gets the bytes of the shuffles' files in a folder, 40 times a second."""
    sizes = [0]
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.025):
            with suppress(OSError):  # a file has just been removed
                files = [*folder.rglob("blocks"), *folder.rglob("output-*")]
                sizes.append(sum(file.stat().st_size for file in files))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield sizes
    finally:
        over.set()
        watcher.join()


def compare(folder: Path, **options: Any) -> pd.DataFrame:
    options |= {"scratch": folder / "scratch", "cache": options["cache"] or folder / "cache"}
    plan = mrbench.dry_run(**options)
    (point,) = plan.to_dict("records")
    began = time.monotonic()
    with watching(options["scratch"]) as scratch:
        results = mrbench.run(out=folder / "out", **options)
    whole = time.monotonic() - began

    summary = results.summary()
    data = results.environments[results.queries["environment"].iloc[0]]["data"]
    first = results.queries.iloc[0]
    rows = {
        "Maps": (point["maps"], first["maps"], 1, 1),
        "Reduces": (point["reduces"], first["reduces"], 1, 1),
        "Input, MB": (point["input_bytes"] / 1e6, sum(data["bytes"].values()) / 1e6, *_SIZES),
        "Scratch, MB": (point["scratch_bytes"] / 1e6, max(scratch) / first["nodes"] / 1e6, *_SIZES),
        "Memory, MB": (
            point["memory_bytes"] / 1e6,
            results.stages["peak_memory"].max() / 1e6,
            *_SIZES,
        ),
        "Floor, s": (point["floor_s"], summary["floor_s"].sum(skipna=False), *_TIMES),
        "One pass, s": (point["estimated_pass_seconds"], summary["median_s"].sum(), *_TIMES),
        "Whole run, s": (plan.attrs["estimated_seconds"], whole, *_TIMES),
    }
    table = pd.DataFrame(rows, index=["estimated", "measured", "least", "most"]).T
    table["ratio"] = table["estimated"] / table["measured"]
    table["met"] = table["ratio"].between(table.pop("least"), table.pop("most"))
    return table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sf", type=float, default=1)
    parser.add_argument("--format", default="tbl")
    parser.add_argument("--queries")
    parser.add_argument("--joins")
    parser.add_argument("--nodes", type=int)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--validate")
    parser.add_argument("--cache", help="default: an empty one, so that generating is timed too")
    with tempfile.TemporaryDirectory() as folder:
        table = compare(Path(folder), progress=False, **vars(parser.parse_args()))
    print(table.round(2).to_string())
    return 0 if table["met"].all() else 1


if __name__ == "__main__":
    sys.exit(main())
