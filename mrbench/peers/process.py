"""A peer runs in a worker's child, which has its own threads and memory, and can be ended."""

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
    version: str
    seconds: float | None = None
    answer: pa.Table | None = None
    error: str | None = None


class _Child:
    def __init__(self, peer: str, dataset: Dataset, resources: Resources) -> None:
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
        self._version, self._request = (
            "",
            (peer, dataset, replace(resources, scratch=Path(self._scratch.name))),
        )

    def start(self) -> None:
        started = self.ask(self._request, None)
        if started.error:
            raise MrbenchError(f"{self._request[0]} did not start: {started.error}")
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
            family = psutil.Process(self._process.pid).children(recursive=True)
            for each in family:  # Spark's Java
                each.kill()
        self._process.kill()
        self._process.communicate()
        self._scratch.cleanup()


_children: dict[str, _Child] = {}


def ask(
    peer: str, dataset: Dataset, resources: Resources, sql: str, timeout: float | None
) -> Reply:
    """As a task on a worker. Starting the peer is not timed."""
    reply = None
    try:
        if not (child := _children.get(peer)):
            child = _children[peer] = _Child(peer, dataset, resources)
            child.start()
        reply = child.ask(sql, timeout)
        return reply
    finally:
        if reply is None or reply.error:
            end(peer)


def end(peer: str) -> None:
    if child := _children.pop(peer, None):
        child.end()


def serve(pipe: Connection) -> None:
    """The child's side."""

    def end_with_the_worker() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_worker, daemon=True).start()
    version = ""
    try:
        peer, dataset, resources = pipe.recv()
        engine = ENGINES[peer](dataset, resources)
        pipe.send(Reply(version := engine.version))
        while True:
            pipe.send(Reply(version, *engine.time(pipe.recv())))
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        pipe.send(Reply(version, error=f"{type(error).__name__}: {cause}"))
