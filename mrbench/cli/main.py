"""Runs a command, and turns how it ended into an exit status."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from mrbench import garbage, signals
from mrbench.cli import commands
from mrbench.cli.arguments import parser
from mrbench.errors import MrbenchError

# A message may repeat a server's URL that was given to the wrong option.
_PASSWORD = re.compile(r"(postgres\w*:/+[^:@\s]*:)\S*(?=@)|(password=)[^&\s]*")
_HIDDEN = r"\1\2..."


def main(arguments: Sequence[str] | None = None) -> int:
    garbage.collect_seldom()
    try:
        with signals.unwinding():
            options = vars(parser().parse_args(arguments))
            status: int = getattr(commands, options.pop("command"))(**options)
            sys.stdout.flush()
            return status
    except MrbenchError as error:
        _report(str(error), error)
        return error.exit_status
    except (KeyboardInterrupt, signals.Terminated) as ending:
        with suppress(OSError):  # after SIGHUP there may be no terminal
            _report("interrupted", ending)
        return ending.args[0] if isinstance(ending, SystemExit) else 128 + signal.SIGINT
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _report(text: str, ending: BaseException) -> None:
    for line in [text, *getattr(ending, "__notes__", [])]:
        print(f"mrbench: {_PASSWORD.sub(_HIDDEN, line)}", file=sys.stderr)
