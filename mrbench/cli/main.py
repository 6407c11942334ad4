"""Runs a command, and turns how it ended into an exit status."""

import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import mrbench
from mrbench.cli.arguments import parser
from mrbench.errors import MrbenchError


class _Signalled(KeyboardInterrupt):
    """Unwinds like Ctrl-C, so that workers and scratch files go."""


def main(arguments: Sequence[str] | None = None) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, _raise_signalled)
    try:
        options = vars(parser().parse_args(arguments))
        return _COMMANDS[options.pop("command")](options)
    except MrbenchError as error:
        print(f"mrbench: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt as interrupt:
        print("mrbench: interrupted", file=sys.stderr)
        return 128 + int(interrupt.args[0] if isinstance(interrupt, _Signalled) else signal.SIGINT)


def _raise_signalled(number: int, _: FrameType | None) -> None:
    raise _Signalled(number)


def _run(options: dict[str, Any]) -> int:
    from mrbench.cli.table import show
    from mrbench.records.format import TIMED

    results = mrbench.run(**options)
    show(results)
    return 0 if results.queries["status"].isin(TIMED).all() else 1


def _generate(options: dict[str, Any]) -> int:
    print(mrbench.generate(**options))
    return 0


def _explain(options: dict[str, Any]) -> int:
    print(mrbench.explain(**options))
    return 0


_COMMANDS = {"run": _run, "generate": _generate, "explain": _explain}
