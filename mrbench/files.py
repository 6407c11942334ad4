"""Writing files so that a crash, or a second run, never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrbench.errors import UsageError


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which then takes the place of `path` whole."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            publish(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def publish(draft: Path, path: Path) -> None:
    """Rename a finished file, once its bytes are on disk."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Report a full disk or a missing permission in one line."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror or error}") from error
