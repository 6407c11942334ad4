"""mrbench, but with a Q6 that stalls in its first execution, so that a fault can be timed.

The file `stalled` appears in the current folder when it does.
"""

import sys
import time
from pathlib import Path

import pytest

from mrbench.cli.main import main
from mrbench.plan import Job
from tests.plans import replace_plan

MARKER = Path("stalled").absolute()


def stall_once(table):
    if not MARKER.exists():
        MARKER.touch()
        while not MARKER.with_name("resume").exists():
            time.sleep(0.05)
    return table


if __name__ == "__main__":
    replace_plan(pytest.MonkeyPatch(), 6, lambda plan: Job("stalling", [plan.by()], stall_once))
    sys.exit(main())
