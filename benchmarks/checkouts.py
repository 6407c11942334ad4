"""Runs a benchmark's measurement on this checkout, and on an earlier commit."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

RELEASED = "a9fd8be"
ROOT = Path(__file__).parent.parent


@contextmanager
def checkouts(commit):
    """Yield the folder of each version by its name: the commit's, if one is given, and ours."""
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield ({commit: Path(folder)} if commit else {}) | {"now": ROOT}


def measured_in(checkout, script, *arguments):
    """Run one of our scripts with that checkout's mrbench, and return the JSON that it prints."""
    command = [sys.executable, "-P", script, "--measure", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        printed = subprocess.check_output(command, cwd=folder, env=environment)
    return json.loads(printed.splitlines()[-1])
