"""--keep-output: moves an execution's files to the user's folder, and overwrites nothing."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid4

from mrbench.engines.base import Engine
from mrbench.errors import UsageError
from mrbench.files import writing_to
from mrbench.locks import FolderLock
from mrbench.storage.location import Location

_TITLE = "Keeping the output"
_OURS = "_mrbench-"  # on S3 and HDFS, executions write below the folder itself


def require_nothing_to_overwrite(folder: Location) -> None:
    """Refuse a --keep-output that is a file, or a folder with anything visible in it."""
    with folder.storage.writing(folder.path):
        try:
            names = sorted(each.path.name for each in folder.storage.entries(folder.path))
        except FileNotFoundError:
            names = []
    if found := [name for name in names if not name.startswith((".", _OURS))]:
        raise UsageError(
            f"{folder} already has {found[0]}, and --keep-output never overwrites: "
            "name a new or empty folder"
        )


def keep(parts: Sequence[Location], folder: Location, engine: Engine) -> None:
    """Have the workers move the files. In a mounted folder, they appear once all are there."""
    if not folder.is_mounted:
        require_nothing_to_overwrite(folder)
        engine.map(_transfer, [(part, folder / part.path.name) for part in parts], _TITLE)
        return
    draft = folder.absolute() / f".mrbench-draft-{uuid4().hex}"
    try:
        with writing_to(folder.path), FolderLock(folder.path).acquire(if_in_use=lambda: None):
            require_nothing_to_overwrite(folder)
            draft.path.mkdir()
            moves = [(part, draft / part.path.name) for part in parts]
            engine.map(_transfer, moves, _TITLE)
            for _, file in moves:
                file.path.rename(folder.path / file.path.name)
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)


def _transfer(move: tuple[Location, Location]) -> None:
    """Link, move or copy a file, whichever is cheapest. This may be repeated."""
    source, target = move
    storage = target.storage
    if source.is_mounted and target.is_mounted:
        with suppress(OSError):  # they may be on two file systems
            target.path.hardlink_to(source.path)
            return
    elif source.storage == storage:
        with storage.writing(target.path):
            if not storage.is_file(target.path):
                storage.move(source.path, target.path)
        return
    source.copy_to(target)
