"""The script of a step: one node's commands inside an allocation.

Launchers differ in what they pass on. pbsdsh gives a step neither our environment nor our output,
and llspawn.stdio promises no signals. So the script relies on the shared file system alone.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mrbench.cluster.scripts import quote

# These describe the driver's host or shell, or bash will not have them set.
_NOT_PASSED_ON = {"HOST", "HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_", "SHELLOPTS", "BASHOPTS", "UID"}
# No script may hold these. srun and blaunch pass them on themselves, and elsewhere files do.
_CREDENTIALS = re.compile(r"(AWS|HADOOP)_\w*(KEY|KEY_ID|TOKEN|SECRET|PASSWORD)")

# The commands get a process group, so that one signal reaches all that they start. The script
# itself always exits, and with 0 if told to, since LSF may end a job over one task's failure.
# What the commands started has 3 s to end, and their shell 30 s more to remove the scratch folder.
_SUPERVISE = """\
trap : HUP INT TERM USR1
set -m
(eval "$commands") &
step=$!
(while [ -e "$marker" ]; do sleep 1; done; kill $$) &
watcher=$!
set +m
wait $step
status=$?
[ -e "$marker" ] || status=0
exec 2>/dev/null
kill -- -$watcher -$step
for _ in {1..30}; do kill -0 -- -$step || exit $status; sleep 0.1; done
for _ in {1..300}; do kill -0 $step || break; sleep 0.1; done
kill -KILL -- -$step
exit $status
"""


def step_script(commands: list[str], log: Path, marker: Path, kept: tuple[str, ...]) -> str:
    """Return a script that runs the commands until they end, or `marker` is removed.

    They get this process's variables, but for those whose names begin with one of `kept`. Those
    and the commands may hold passwords, so the script removes itself.
    """
    text = "\n".join(commands)
    lines = ['rm -f -- "$0"', f"exec </dev/null >>{quote(str(log))} 2>&1", *_exports(kept)]
    lines += [f"unset marker commands; marker={quote(str(marker))} commands={quote(text)}"]
    return "\n".join([*lines, _SUPERVISE])


def _exports(kept: tuple[str, ...]) -> Iterator[str]:
    for name, value in os.environ.items():
        if name.startswith(kept) or name in _NOT_PASSED_ON or _CREDENTIALS.fullmatch(name):
            continue
        if function := re.fullmatch(r"BASH_FUNC_(\w+)(%%|\(\))", name):  # such as `module`
            yield f"eval {quote(f'{function[1]} {value}')} && export -f {function[1]}"
        elif re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            yield f"export {name}={quote(value)}"
