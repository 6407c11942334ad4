"""Writes data sets with tpchgen-cli.

Tables are made in a hidden folder and moved into place when all are done. A manifest, written
just before the move, says which files are ours and how large each is when whole.
"""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.filesize import decimal as readable

from mrbench.data.dataset import Dataset, Format
from mrbench.data.discover import open_dataset
from mrbench.data.scan import READERS
from mrbench.errors import MrbenchError, UsageError
from mrbench.files import atomically, publish, writing_to
from mrbench.progress import Progress
from mrbench.schema import TABLES

_MANIFEST = "mrbench-data.json"
_DRAFT = ".mrbench-draft-"
# At SF1. Longer keys make each unit a little larger at higher scale factors.
_BYTES_PER_SF = {"tbl": 1.1e9, "parquet": 0.36e9}
_HEADROOM = 1.25


def generate(
    sf: float, format: Format, folder: Path, progress: Progress, *, repair: bool = False
) -> Dataset:
    """The data set in `folder`, written first unless it is there whole.

    Other tables there are refused, unless `repair` says that the folder is ours alone.
    """
    recipe = {"sf": sf, "format": format, "tpchgen-cli": version("tpchgen-cli")}
    if len(_intact(folder, recipe)) < len(TABLES):
        _require_space(folder, _BYTES_PER_SF[format] * sf * _HEADROOM)
        with writing_to(folder), _lock(folder, progress):
            intact = _intact(folder, recipe)  # another run may have written it meanwhile
            if len(intact) < len(TABLES):
                if not repair:
                    _require_no_others(folder, intact)
                _write(recipe, folder, progress)
    return replace(open_dataset(folder), sf=sf)


def _intact(folder: Path, recipe: dict[str, Any]) -> set[Path]:
    """The tables that an earlier generation from this recipe left whole."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        sizes = manifest["bytes"] if manifest["recipe"] == recipe else {}
        return {
            path
            for path in folder.iterdir()
            if path.name in sizes and _size(path) == sizes[path.name]
        }
    except (OSError, ValueError, KeyError):
        return set()


def _require_no_others(folder: Path, intact: set[Path]) -> None:
    for path in (folder / f"{table}{suffix}" for table in TABLES for suffix in READERS):
        if os.path.lexists(path) and path not in intact:
            raise UsageError(f"{path} is there already and is not this data set: use another --out")


def _require_space(folder: Path, needed: float) -> None:
    with writing_to(folder):
        existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
        reclaimable = sum(_size(path) for path in folder.glob(f"{_DRAFT}*/*"))
        free = shutil.disk_usage(existing).free + reclaimable
    if free < needed:
        raise UsageError(
            f"this data set needs about {readable(int(needed))} and {folder} has "
            f"{readable(free)} free: choose a smaller --sf or another folder"
        )


def _lock(folder: Path, progress: Progress) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".mrbench-lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        progress.note(f"Waiting for another mrbench that is generating {folder}")
        return lock.acquire()


def _write(recipe: dict[str, Any], folder: Path, progress: Progress) -> None:
    for abandoned in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder.absolute()) as name:
        draft = Path(name)
        _run_tpchgen(recipe["sf"], recipe["format"], draft, progress)
        sizes = {path.name: path.stat().st_size for path in draft.iterdir()}
        with atomically(folder / _MANIFEST) as manifest:
            manifest.write_text(json.dumps({"recipe": recipe, "bytes": sizes}, indent=2))
        for table in sizes:
            publish(draft / table, folder / table)


def _run_tpchgen(sf: float, format: Format, draft: Path, progress: Progress) -> None:
    # Beside our Python first: a batch job may run it without activating its environment.
    program = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts")) or shutil.which(
        "tpchgen-cli"
    )
    if program is None:
        raise MrbenchError("cannot find tpchgen-cli: add the folder that pip put it in to PATH")
    command = [program, format, "--quiet", f"--scale-factor={sf!r}", f"--output-dir={draft}"]
    expected = _BYTES_PER_SF[format] * sf
    with (
        progress.bar(f"Generating SF {sf:g} {format}", expected) as update,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            tenths = 0
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    _, complaint = process.communicate(timeout=0.2)
                written = sum(map(_size, draft.iterdir()))
                before, tenths = tenths, int(10 * written / expected)
                if tenths > before:
                    update(min(written, expected), readable(written))
        finally:
            process.kill()
    if process.returncode:
        cause = " ".join(complaint.split()) or f"status {process.returncode}"
        raise MrbenchError(f"tpchgen-cli failed while writing to {draft.parent}: {cause}")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # tpchgen-cli renames each table as it finishes
        return 0
