"""Files: written whole or not at all, and with errors in one line."""

import os
import uuid
from collections.abc import Iterator, Sequence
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


def expanded(path: str | os.PathLike[str]) -> Path:
    """As a shell would, this leaves a ~ that names no user as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def log_tail(paths: Sequence[Path]) -> str:
    """The last lines of each log, without the indented frames that would crowd out the causes."""
    tails = []
    for path in paths:
        lines = [line for line in path.read_text(errors="replace").splitlines() if line[:1].strip()]
        tails += [f"From the end of {path}:", *(f"  {line}" for line in lines[-10:])] * bool(lines)
    return "\n".join(tails) or "It left no log here: do the nodes share the results folder?"
