"""The shell commands of jobs. Paths and values are quoted; a site's own commands are not."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from mrbench.cluster import scratch
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.site import Site

# Set in a job from `submit`: when it began and when its walltime ends, in seconds since 1970.
START_VARIABLE = "MRBENCH_JOB_BEGAN"
DEADLINE_VARIABLE = "MRBENCH_JOB_ENDS"

_VARIABLE = r"\$\{[A-Za-z_]\w*\}|\$[A-Za-z_]\w*"


def node_setup(site: Site) -> list[str]:
    """Return a node's first commands: the site's prologue, and making the folder `$scratch`."""
    making = scratch.default_commands()
    if site.local_directory:
        parent = _with_variables(site.local_directory)
        # A private folder, since other users' workers may own an engine's default one.
        private = f"$(mktemp -d -- {parent}/mrbench-XXXXXX)"
        making = [f"mkdir -p -- {parent} && scratch={private} || exit 1"]
    # A cancel may bring a second signal, which must not end the removal.
    removing = """trap 'trap "" HUP INT TERM; rm -rf -- "$scratch"' EXIT"""
    return [*_preamble(site), *making, removing]


def driver_commands(
    site: Site, walltime: int, arguments: list[str], module: str = "mrbench"
) -> list[str]:
    """Return the commands that run mrbench itself. With `exec`, the queue's signals reach it."""
    # It needs the batch system's commands, and some systems reset PATH whatever they are told.
    submit = shutil.which(SCHEDULERS[site.scheduler].submit_command)
    path = [f'export PATH="$PATH":{quote(str(Path(submit).parent))}'] if submit else []
    return [
        *path,
        f"export {START_VARIABLE}=$(date +%s)",
        f"export {DEADLINE_VARIABLE}=$(({START_VARIABLE} + {walltime}))",
        *_preamble(site),
        f"exec {command_line([*site.python, '-m', module, *arguments])}",
    ]


def _preamble(site: Site) -> list[str]:
    # Without PYTHONSAFEPATH, a folder named `mrbench` there would hide the installed package.
    return [f"cd {quote(str(Path.cwd()))}", *site.job_script_prologue, "export PYTHONSAFEPATH=1"]


def command_line(texts: Iterable[str]) -> str:
    """Join texts into a command, with each quoted as one word."""
    return " ".join(map(quote, texts))


def quote(text: str) -> str:
    """Quote text as one word on one line: some schedulers obey a directive on any line."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = re.sub(rb"[^\w ./=-]", lambda byte: b"\\x%02x" % ord(byte[0]), os.fsencode(text))
    return f"$'{escaped.decode()}'"


def _with_variables(path: str) -> str:
    """Quote a path so that only $NAME, ${NAME} and a first ~ expand. An unset name fails."""
    path = re.sub("^~(?=/|$)", "$HOME", path)
    word = ""
    for part in re.split(f"({_VARIABLE})", path):
        if re.fullmatch(_VARIABLE, part):
            word += '"${' + part.strip("${}") + ':?}"'
        elif part:
            word += quote(part)
    return word
