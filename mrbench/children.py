"""Child processes of a worker, which have threads and memory of their own, and can be ended.

A worker that passed its own memory limit would be killed. Its child does not count towards that.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TypeVar, cast

import psutil

U = TypeVar("U")


class ChildEnded(Exception):
    """The process ended before it replied."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code  # below 0 for a signal


class Child:
    """A process that calls functions, one at a time, in a scratch folder that ends with it."""

    def __init__(self, scratch: Path) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=scratch)
        self.scratch = Path(self._folder.name)
        self._pipe, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            cwd=self.scratch,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        theirs.close()

    def call(self, function: Callable[[], U], timeout: float | None = None) -> U:
        """Return or raise what the function does, or raise TimeoutError or ChildEnded."""
        try:
            self._pipe.send(function)
            result, error = (
                self._pipe.recv() if self._pipe.poll(timeout) else (None, TimeoutError())
            )
        except (EOFError, OSError):
            raise ChildEnded(self._process.wait()) from None
        if error:
            raise error
        return cast(U, result)

    def end(self) -> None:
        with suppress(psutil.Error):
            for descendant in psutil.Process(self._process.pid).children(recursive=True):
                descendant.kill()  # such as Spark's Java
        self._process.kill()
        self._process.communicate()
        self._folder.cleanup()


_children: dict[str, Child] = {}


def named(name: str, scratch: Path) -> Child:
    """Return this process's child of that name, starting it if there is none."""
    if name not in _children:
        _children[name] = Child(scratch)
    return _children[name]


def end(name: str) -> bool:
    """End this process's child of that name, and say whether it had one."""
    child = _children.pop(name, None)
    if child:
        child.end()
    return child is not None


def end_all() -> None:
    """End all of this process's children."""
    for name in list(_children):
        end(name)


def _serve(pipe: Connection) -> None:
    """Call the parent's functions until it ends."""

    def end_with_the_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is to print no traceback
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    with suppress(OSError):  # if the host runs out of memory, Linux is to kill it and no worker
        Path("/proc/self/oom_score_adj").write_text("1000")
    while True:
        function = pipe.recv()
        try:
            pipe.send((function(), None))
        except Exception as error:
            pipe.send((None, error))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
