"""The command line that a run stores, and the one that resumes it."""

import shlex
from pathlib import Path

from mrbench.records.format import SUBMITTED_SITE


def is_submitted(command: str | None) -> bool:
    """Say whether a run with this command went through `submit`."""
    return (command or "").startswith("mrbench submit ")


def resume_command(command: str | None, folder: Path) -> str:
    """Return what resumes the run in a folder: a command, or else what to do in Python."""
    if command is None:
        return f"repeat the call with out={str(folder)!r}"
    words = shlex.split(command)
    if is_submitted(command):  # the folder may have moved, with its copy of the site
        words = [word for word in words if not word.startswith("--site=")]
        words.append(f"--site={folder / SUBMITTED_SITE}")
    return shlex.join([*words, f"--out={folder}"])
