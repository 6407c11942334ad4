"""Runs tpchgen-cli for one part of a data set, here or on a worker."""

import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mrbench.errors import MrbenchError
from mrbench.queries.generation import own_folder
from mrbench.queries.tpch.schema import FIXED_SIZE, TABLES


@dataclass(frozen=True)
class Part:
    """One of the `count` parts of a data set, or all of them."""

    sf: float
    format: str
    number: int | None  # from 1; None for all of them
    count: int
    draft: Path  # where it goes


def write_part(
    part: Part, threads: int | None = None, tick: Callable[[], None] = lambda: None
) -> dict[str, Path]:
    """Write a part, calling `tick` meanwhile. Return its files, by their names in the data set."""
    folder = own_folder(part.draft)
    command = _command(part, folder, threads)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    _, complaint = process.communicate(timeout=0.2)
                tick()
        finally:
            process.kill()
    if process.returncode:
        cause = " ".join(complaint.split()) or f"status {process.returncode}"
        raise MrbenchError(f"tpchgen-cli failed while writing to {part.draft.parent}: {cause}")
    return {str(path.relative_to(folder)): path for path in folder.rglob(f"*.{part.format}")}


def _command(part: Part, folder: Path, threads: int | None) -> list[str]:
    command = [_program(), part.format, "--quiet", f"--scale-factor={part.sf!r}"]
    command.append(f"--output-dir={folder}")
    if threads:
        command.append(f"--num-threads={threads}")
    if part.count > 1:
        command.append(f"--parts={part.count}")
    if part.count > 1 and part.number:
        tables = (table for table in TABLES if part.number == 1 or table not in FIXED_SIZE)
        command += [f"--part={part.number}", f"--tables={','.join(tables)}"]
    return command


def _program() -> str:
    # Beside our Python first: a batch job may run it without activating its environment.
    beside = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts"))
    if program := beside or shutil.which("tpchgen-cli"):
        return program
    raise MrbenchError("cannot find tpchgen-cli: add the folder that pip put it in to PATH")
