"""Runs mrbench's commands without a new process for each, whose imports take seconds.

As a program it takes JSON: a list of commands, and the command that lists the queue. It prints
each outcome as a line of JSON.
"""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

from mrbench.cli.main import main

#: Code for `python -c`. Other tests compete for the cores, so the testbed's nodes are uneven.
ACCUSE_NO_NODE = "from mrbench.experiment import sites; sites.faults = lambda links, hosts: [];"


def call_main(arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(list(map(str, arguments)))
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


if __name__ == "__main__":
    commands, list_queue = json.loads(sys.argv[1])
    for command in commands:
        print(json.dumps(vars(call_main(command))))
        assert not subprocess.check_output(list_queue), f"{command} left a job in the queue"
