"""Stand-ins for llsubmit, llq, llcancel and llspawn.stdio, which really run a job file.

The hosts of a job with several nodes are this machine under the names h1, h2 and so on.

    loadleveler.py SPOOL llsubmit|llq|llcancel|llspawn.stdio ARGUMENTS...

They follow IBM's manual and replies quoted in public code, and have never met the real ones.
"""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

HOST = "fe2.site-1.example"  # digits, dots and a hyphen, as real ones have
ON_HOST = Path(__file__).with_name("on-host.sh")
CLASSES = {"large", "stalled"}  # a job of the second class never starts
FORMS = {
    "job_name": r"\S+",
    "shell": r"/\S+",
    "job_type": "serial|parallel|MPICH",
    "node": r"\d+",
    "tasks_per_node": r"\d+",
    "resources": r"ConsumableCpus\(\d+\) ConsumableMemory\(\d+[mg]b\)",
    "node_usage": "shared|not_shared",
    "class": r"\S+",
    "account_no": r"\S+",
    "group": r"\S+",
    "wall_clock_limit": r"\d+(:\d\d){0,2}",
    "output": r"\S+",
    "error": r"\S+",
    "environment": "COPY_ALL",
    "restart": "yes|no",
    "notification": "always|error|complete|never",
}


def keywords_of(script):
    directives = re.findall(r"^#\s*@\s*(.*?)\s*$", script, re.MULTILINE)
    if directives.count("queue") != 1 or directives[-1] != "queue":
        sys.exit("llsubmit: a job step must end in one queue statement")
    keywords = dict(re.split(r"\s*=\s*", each, maxsplit=1) for each in directives[:-1])
    for keyword, value in keywords.items():
        if not re.fullmatch(FORMS.get(keyword, "(?!)"), value):
            sys.exit(f'llsubmit: syntax error: "{keyword} = {value}"')
    if keywords.get("class", "large") not in CLASSES:
        sys.exit(f'llsubmit: class "{keywords["class"]}" is not valid')
    return keywords


def llsubmit(spool, file):
    script = Path(file).read_text()
    keywords = keywords_of(script)
    number = 443_001 + len(list(spool.glob("*.sh")))
    name = f"{HOST}.{number}"
    copy = spool / f"{name}.sh"  # the submitted file may be deleted at once
    copy.write_text(script)
    job = {"keywords": keywords, "pid": None}
    if keywords.get("class") != "stalled":
        logs = (keywords.get(each, os.devnull) for each in ("output", "error"))
        output, error = (Path(log.replace("$(jobid)", str(number))).open("a") for log in logs)  # noqa: SIM115
        copied = os.environ if "environment" in keywords else {}
        hosts = [f"h{at + 1}" for at in range(int(keywords.get("node", 1)))]
        hostfile = spool / f"{name}.hosts"
        hostfile.write_text("".join(f"{host}\n" for host in hosts))
        first_host = [ON_HOST, hosts[0]] if len(hosts) > 1 else []
        job["pid"] = subprocess.Popen(
            [*first_host, keywords.get("shell", "/bin/sh"), copy],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=error,
            env={**copied, "LOADL_STEP_ID": f"{name}.0", "LOADL_HOSTFILE": str(hostfile)},
            start_new_session=True,
        ).pid
    (spool / f"{name}.draft").write_text(json.dumps(job))
    (spool / f"{name}.draft").rename(spool / f"{name}.json")  # llq may be reading
    print("llsubmit: Processed command file through Submit Filter: /usr/bin/f2", file=sys.stderr)
    print("KBGT60003-I Budget function authenticated bu0701.")
    print(f'llsubmit: The job "{name}" has been submitted.')


def state_of(spool, name):
    """I, R, or None for a job that is over."""
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid = json.loads((spool / f"{name}.json").read_text())["pid"]
        if pid is None:
            return "I"
        # By its environment, since another process may have the number by now.
        if psutil.Process(pid).environ().get("LOADL_STEP_ID") == f"{name}.0":
            return "R"
    return None


def llq(spool, *arguments):
    """With no arguments, list the jobs that are not over. With some, also those that completed."""
    jobs = {path.stem: json.loads(path.read_text()) for path in sorted(spool.glob("*.json"))}
    match arguments:
        case []:
            rows = [f"{name}.0!{state}" for name in jobs if (state := state_of(spool, name))]
        case ["-j" | "-u" as option, *chosen, "-r", "%id", "%st", "%jn"]:
            rows = [
                f"{name}.0!{state_of(spool, name) or 'C'}!{job['keywords']['job_name']}"
                for name, job in jobs.items()
                if option == "-u" or name in chosen
            ]
        case _:
            sys.exit(f"llq: unexpected {arguments}")
    print("\n".join(rows) or "llq: There is currently no job status to report.")


def llcancel(spool, *names):
    for name in names:
        record = spool / f"{name}.json"
        state = state_of(spool, name)
        if state == "R":
            os.killpg(json.loads(record.read_text())["pid"], signal.SIGTERM)
        elif state:
            record.unlink()
    print("llcancel: Cancel command has been sent to the central manager.")


def llspawn(spool, host, *words):
    """As little as it may do: a shell reads the words, with no environment and no signals."""
    step = os.environ["LOADL_STEP_ID"]
    job = json.loads((spool / f"{step.removesuffix('.0')}.json").read_text())
    hosts = Path(os.environ["LOADL_HOSTFILE"]).read_text().split()
    if job["keywords"]["job_type"] != "MPICH" or host not in hosts:
        sys.exit(f"llspawn: cannot start a task on {host}")
    command = [ON_HOST, host, "/bin/sh", "-c", " ".join(words)]
    environment = {"LOADL_STEP_ID": step}
    sys.exit(subprocess.call(command, env=environment, cwd="/", start_new_session=True))


if __name__ == "__main__":
    commands = {"llsubmit": llsubmit, "llq": llq, "llcancel": llcancel, "llspawn.stdio": llspawn}
    commands[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
