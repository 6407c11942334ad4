"""Runs a peer in a worker's child, which has its own threads and memory, and can be ended."""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import psutil
import pyarrow as pa

from mrbench.errors import MrbenchError
from mrbench.peers.engines import ENGINES
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset


@dataclass(frozen=True)
class Reply:
    """A peer's version, and its time and answer or else its error."""

    version: str
    seconds: float | None = None
    answer: pa.Table | None = None
    error: str | None = None


class _Child:
    """A peer's process, as the worker sees it."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._version = ""
        self._scratch = tempfile.TemporaryDirectory(dir=resources.scratch)
        self._pipe, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mrbench.peers", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            cwd=self._scratch.name,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        theirs.close()

    def start(self, peer: str, dataset: Dataset) -> None:
        resources = replace(self._resources, scratch=Path(self._scratch.name))
        started = self.ask((peer, dataset, resources), timeout=None)
        if started.error:
            raise MrbenchError(f"{peer} did not start: {started.error}")
        self._version = started.version

    def ask(self, request: object, timeout: float | None) -> Reply:
        try:
            self._pipe.send(request)
            if not self._pipe.poll(timeout):
                return Reply(self._version, error=f"Timed out after {timeout:g} s")
            reply: Reply = self._pipe.recv()
        except (EOFError, OSError):
            return Reply(self._version, error="Its process ended: see the worker's log")
        return reply

    def end(self) -> None:
        with suppress(psutil.Error):
            for descendant in psutil.Process(self._process.pid).children(recursive=True):
                descendant.kill()  # Spark's Java
        self._process.kill()
        self._process.communicate()
        self._scratch.cleanup()


_children: dict[str, _Child] = {}


def ask(
    peer: str, dataset: Dataset, resources: Resources, sql: str, timeout: float | None
) -> Reply:
    """Time a statement in the peer, starting that first if need be. This runs on a worker."""
    reply = None
    try:
        if peer not in _children:
            _children[peer] = _Child(resources)
            _children[peer].start(peer, dataset)
        reply = _children[peer].ask(sql, timeout)
        return reply
    finally:
        if reply is None or reply.error:
            end(peer)


def end(peer: str) -> None:
    """End the peer's process on this worker, if it has one."""
    child = _children.pop(peer, None)
    if child:
        child.end()


def serve(pipe: Connection) -> None:
    """Answer the worker's requests until it ends or one fails. This runs in the child."""

    def end_with_the_worker() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_worker, daemon=True).start()
    version = ""
    try:
        peer, dataset, resources = pipe.recv()
        engine = ENGINES[peer](dataset, resources)
        version = engine.version
        pipe.send(Reply(version))
        while True:
            pipe.send(Reply(version, *engine.time(pipe.recv())))
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        pipe.send(Reply(version, error=f"{type(error).__name__}: {cause}"))
