"""Says who is uploading a data set, so that two runs do not overwrite each other's files.

S3 and HDFS have no lock. So a run writes its name into a file, and sees whether that stays there.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mrbench.storage.location import Location
from mrbench.storage.remote import Changed

#: In a data set's folder until the set is whole. `Storage.remove` takes only folders.
MARKER = "_mrbench-unfinished/lease.json"

_SETTLE_S = 0.5  # in which a run that found no lease either will have written its own
_RENEW_S = 10
_STALE_S = 90


def read_json(file: Location) -> dict[str, Any]:
    """Return a JSON file's content, or nothing if there is no such file."""
    with file.storage.reading(file.path.parent):
        for _ in range(3):
            try:
                with file.open() as source:
                    return dict(json.load(source))
            except (FileNotFoundError, ValueError):
                return {}
            except Changed:  # between its listing and its reading
                continue
        raise Changed


def write_json(file: Location, content: dict[str, Any]) -> None:
    file.storage.write(file.path, lambda sink: sink.write(json.dumps(content).encode()))


def is_held(folder: Location) -> bool:
    """Say whether a run has renewed the folder's lease lately."""
    return bool(time.time() - read_json(folder / MARKER).get("renewed", 0) < _STALE_S)


def claim(folder: Location, recipe: dict[str, Any]) -> dict[str, Any] | None:
    """Try for a folder's lease, and return it unless another run got it."""
    if is_held(folder):
        return None
    lease = {"recipe": recipe, "holder": uuid.uuid4().hex, "renewed": time.time()}
    write_json(folder / MARKER, lease)
    time.sleep(_SETTLE_S)
    return lease if read_json(folder / MARKER) == lease else None


@contextmanager
def holding(folder: Location, lease: dict[str, Any]) -> Iterator[None]:
    """Renew a lease during the block. The marker then goes, or after an error is left unheld."""

    def renew(at: float) -> None:
        with suppress(OSError):  # the upload itself will meet any lasting fault
            write_json(folder / MARKER, lease | {"renewed": at})

    def keep_renewing() -> None:
        while not over.wait(_RENEW_S):
            renew(time.time())

    over = threading.Event()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    is_whole = False
    try:
        yield
        is_whole = True
    finally:
        over.set()
        renewer.join()
        if is_whole:
            folder.storage.remove((folder.path / MARKER).parent)
        else:
            renew(0)
