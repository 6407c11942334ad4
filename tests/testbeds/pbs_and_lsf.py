"""Stand-ins for PBS Pro, Torque and LSF, which really run a job file and its tasks.

    pbs_and_lsf.py SPOOL qsub|qstat|qdel|pbsdsh|bsub|bjobs|bkill|blaunch ARGUMENTS...

The hosts are this machine under the names h1, h2 and so on. pbsdsh follows the source of OpenPBS
and Torque, and the rest follow the manuals. They have never met the real ones.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

ON_HOST = Path(__file__).with_name("on-host.sh")
LOGIN_PATH = "/usr/bin:/bin"


def directives(prefix, script):
    """Each directive as its option and its value."""
    lines = re.findall(rf"^#{prefix} (.*)", script, re.MULTILINE)
    return [(words[0], " ".join(words[1:])) for words in map(shlex.split, lines)]


def start(spool, script, name, hosts, variables):
    """Run the script on the first host. `variables` gives its environment from its number."""
    if "JOB_NUMBER" in os.environ:
        sys.exit("compute nodes may not submit jobs")
    number = 101 + len(list(spool.glob("*.json")))
    file = spool / f"{number}.sh"
    file.write_text(script)
    file.chmod(0o700)
    environment = variables(number) | {"JOB_NUMBER": str(number)}
    job = {"name": name, "hosts": hosts, "log": str(Path(f"{number}.out").absolute())}
    with Path(job["log"]).open("a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        command = [ON_HOST, hosts[0], file]
        process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
    job |= {"pid": process.pid, "environment": environment}
    (spool / f"{number}.draft").write_text(json.dumps(job))
    (spool / f"{number}.draft").rename(spool / f"{number}.json")
    return number


def running(spool):
    jobs = {}
    for path in spool.glob("*.json"):
        job = json.loads(path.read_text())
        with suppress(psutil.NoSuchProcess):  # by its environment, since numbers come round again
            if psutil.Process(job["pid"]).environ().get("JOB_NUMBER") == path.stem:
                jobs[path.stem] = job
    return jobs


def own_job(spool):
    return running(spool)[os.environ["JOB_NUMBER"]]


def cancel(spool, *ids):
    for id in ids:
        if job := running(spool).get(id.partition(".")[0]):
            os.killpg(job["pid"], signal.SIGTERM)


def qsub(spool, file):
    script = Path(file).read_text()
    options = directives("PBS", script)
    listed = ",".join(value for option, value in options if option == "-l")
    resources = dict(each.split("=", 1) for each in listed.split(","))
    if {"select", "place"} & resources.keys() and {"nodes", "ncpus", "mem"} & resources.keys():
        sys.exit('qsub: "-lresource=" cannot be used with "select" or "place"')
    count, *parts = resources.get("select", resources.get("nodes", "1")).split(":")
    chunk = dict(part.partition("=")[::2] for part in parts)
    is_spread = "nodes" in resources or "scatter" in resources.get("place", "")
    lines = int(chunk.get("ppn", chunk.get("mpiprocs", 1)))
    hosts = [f"h{at + 1 if is_spread else 1}" for at in range(int(count)) for _ in range(lines)]

    def variables(number):
        (spool / f"{number}.nodes").write_text("".join(f"{host}\n" for host in hosts))
        own = {"PBS_JOBID": f"{number}.server", "PBS_NODEFILE": f"{spool}/{number}.nodes"}
        if "select" in resources:
            own["NCPUS"] = str(int(chunk["ncpus"]) // lines)
        copied = dict(os.environ) if ("-V", "") in options else {}
        return copied | own | {"PATH": f"{spool}:{LOGIN_PATH}"}

    print(f"{start(spool, script, dict(options)['-N'], hosts, variables)}.server")


def qstat(spool, *arguments):
    jobs = running(spool)
    for id in arguments[1:] or [f"{number}.server" for number in jobs]:
        if job := jobs.get(id.partition(".")[0]):
            details = f"\n    Job_Name = {job['name']}\n    job_state = R" if arguments else ""
            print(f"Job Id: {id}{details}")
        else:
            print(f"qstat: Unknown Job Id {id}", file=sys.stderr)


def pbsdsh(spool, option, index, dashes, *command):
    """The task gets the job's first environment and the job's output, and its status is lost."""
    assert (option, dashes) == ("-n", "--")
    job = own_job(spool)
    environment = {name: value for name, value in job["environment"].items() if "PBS_" in name}
    with Path(job["log"]).open("a") as log:
        task = subprocess.Popen(
            [ON_HOST, job["hosts"][int(index)], *command],
            env=environment | {"PATH": LOGIN_PATH},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def pass_on(sent, _):
        os.killpg(task.pid, sent)
        sys.exit(1)

    signal.signal(signal.SIGTERM, pass_on)
    if task.wait():
        print(f"pbsdsh: task 0 exit status {task.returncode}")


def bsub(spool):
    script = sys.stdin.read()
    options = directives("BSUB", script)
    slots = int(dict(options)["-n"])
    spans = re.findall(r"span\[(\w+)=(\d+)\]", " ".join(value for _, value in options))
    if len(spans) > 1:
        sys.exit("Error near span: it may be given once. Job not submitted.")
    each = int(dict(spans).get("ptile", slots))
    hosts = [f"h{at + 1}" for at in range(slots // each)]
    listed = {"LSB_MCPU_HOSTS": "".join(f"{host} {each} " for host in hosts)}

    def variables(number):
        return os.environ | listed | {"LSB_JOBID": str(number)}

    number = start(spool, script, dict(options)["-J"], hosts, variables)
    print(f"Job <{number}> is submitted to default queue <normal>.")


def bjobs(spool, *arguments):
    if "time_left" in arguments:
        print("0:59 L")
        return
    rows = [f"{number}|RUN|{job['name']}" for number, job in running(spool).items()]
    print("\n".join(rows) or "No job found", file=sys.stdout if rows else sys.stderr)


def blaunch(spool, option, host, *words):
    """A shell reads the words. A task that a signal ends takes the job with it, by default."""
    job = own_job(spool)
    if option != "-n" or host not in job["hosts"]:
        sys.exit(f"blaunch: {host} is not allocated to this job")
    command = [ON_HOST, host, "/bin/sh", "-c", f"exec {' '.join(words)}"]
    task = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    signal.signal(signal.SIGTERM, lambda sent, _: os.killpg(task.pid, sent))
    if task.wait() < 0 and "IGNORE_TASKCRASH" not in os.getenv("LSB_DJOB_RTASK_GONE_ACTION", ""):
        os.killpg(job["pid"], signal.SIGKILL)
    sys.exit(task.returncode)


if __name__ == "__main__":
    commands = {each.__name__: each for each in (qsub, qstat, pbsdsh, bsub, bjobs, blaunch)}
    (commands | {"qdel": cancel, "bkill": cancel})[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
