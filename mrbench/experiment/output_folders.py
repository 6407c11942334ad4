"""Where plans write their files: in the cache, until the next execution or --keep-output."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from mrbench.checks.output import Output
from mrbench.engines.base import Engine
from mrbench.errors import UsageError
from mrbench.files import publish, writing_to
from mrbench.locks import FolderLock
from mrbench.plan import Job
from mrbench.plan.output import WritingJob

_PREFIX = "mrbench-output-"  # by which abandoned folders are told from anybody else's


def require_nothing_to_overwrite(folder: Path) -> None:
    """Refuse a --keep-output that is a file, or a folder with anything visible in it."""
    with writing_to(folder):
        try:
            names = sorted(each.name for each in folder.iterdir())
        except FileNotFoundError:
            names = []
    if found := [name for name in names if not name.startswith(".")]:
        raise UsageError(
            f"{folder} already has {found[0]}, and --keep-output never overwrites: "
            "name a new or empty folder"
        )


class OutputFolders(ExitStack):
    """A folder for each execution of a session. All are removed when the block ends."""

    def __init__(self, cache: Path, engine: Engine) -> None:
        super().__init__()
        self._own = cache.absolute() / "output" / f"{_PREFIX}{uuid4().hex}"
        self._engine = engine
        #: Of the last timed execution that wrote, if it got to its end.
        self.last: Output | None = None
        #: Which execution that was, in words.
        self.last_name = ""

    def prepare(self, kept_in: Path | None) -> None:
        """Make the folders, see that the nodes share them, and remove what killed runs left."""
        with writing_to(self._own.parent):
            self._own.mkdir(parents=True)
            self.callback(shutil.rmtree, self._own, ignore_errors=True)
            self.enter_context(FolderLock(self._own).acquire(if_in_use=lambda: None))
            for other in self._own.parent.glob(_PREFIX + "[0-9a-f]" * 32):
                lock = FolderLock(other)
                if lock.last_renewal() and not lock.is_fresh() and not lock.is_being_renewed():
                    shutil.rmtree(other, ignore_errors=True)
        self._engine.on_each_host(_require_shared, (self._own, "--cache"))
        if kept_in:
            with writing_to(kept_in):
                kept_in.mkdir(parents=True, exist_ok=True)
            self._engine.on_each_host(_require_shared, (kept_in.absolute(), "--keep-output"))

    def for_timing(self, plan: Job, reduces: int) -> Output | None:
        """Return where a plan is to write, if it does, and remove the last execution's files."""
        if not isinstance(plan, WritingJob):
            return None
        self.last = None
        shutil.rmtree(self._own / "timed", ignore_errors=True)
        return self._new(self._own / "timed", plan, reduces)

    @contextmanager
    def temporary(self, plan: Job, reduces: int) -> Iterator[Output | None]:
        """Give where a plan is to write, if it does, for the length of the block."""
        if not isinstance(plan, WritingJob):
            yield None
            return
        try:
            yield self._new(self._own / "untimed", plan, reduces)
        finally:
            shutil.rmtree(self._own / "untimed", ignore_errors=True)

    def _new(self, parent: Path, plan: WritingJob, reduces: int) -> Output:
        """Name each folder anew, since a worker that was given up for lost may still be writing."""
        return Output(parent / uuid4().hex, plan.format, plan.reducers(reduces))

    def keep_last(self, folder: Path) -> None:
        """Have the workers move the last execution's files. They appear once all are there."""
        assert self.last
        draft = folder.absolute() / f".mrbench-draft-{uuid4().hex}"
        try:
            with writing_to(folder), FolderLock(folder).acquire(if_in_use=lambda: None):
                require_nothing_to_overwrite(folder)
                draft.mkdir()
                moves = [(part, draft / part.name) for part in self.last.parts]
                self._engine.map(_link_or_copy, moves, "Keeping the output")
                for _, path in moves:
                    path.rename(folder / path.name)
        except BaseException as error:  # a finished run cannot be resumed to get them again
            saved = self.last.folder.rename(self._own.parent.with_name(f"kept-{self._own.name}"))
            error.add_note(f"The run is finished, and its output is in {saved}")
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _require_shared(wanted: tuple[Path, str]) -> None:
    folder, option = wanted
    if not os.access(folder, os.W_OK):
        raise UsageError(
            f"{socket.gethostname()} cannot write output to {folder}: "
            f"set {option} to a folder that the nodes share"
        )


def _link_or_copy(move: tuple[Path, Path]) -> None:
    """Give a file a second name, or on another file system a copy. This may be repeated."""
    source, target = move
    with suppress(OSError):
        target.hardlink_to(source)
        return
    with writing_to(target.parent.parent):
        draft = target.with_name(f".{uuid4().hex}")
        shutil.copyfile(source, draft)
        publish(draft, target)
