"""The kind of CPU that this host has."""

import os
import platform
import re
import subprocess
from functools import cache


@cache
def cpu_model() -> str:
    """Return the CPU's name from lscpu, which unlike /proc/cpuinfo names Arm and POWER cores."""
    try:
        report = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    except (OSError, subprocess.CalledProcessError):
        report = ""
    match = re.search(r"^\s*Model name:\s*(.+)", report, re.MULTILINE)
    return match[1] if match else platform.machine()
