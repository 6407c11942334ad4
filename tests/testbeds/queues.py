"""Stand-ins for the queues of all six batch systems, with a centre's quirks. No job ever runs.

    queues.py FILE COMMAND ARGUMENTS...

FILE is JSON. It has the `system`, its `jobs` by id, the `calls` so far, and any of these quirks:
`reply` and `status` replace those of a submission, which then `kills` its caller, and
makes so many `copies` of the job. The next `lag` listings lack a new job.
"""

import json
import os
import re
import sys
from pathlib import Path

#: Each system's commands that submit, list and cancel.
COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel"),
    "pbs": ("qsub", "qstat", "qdel"),
    "sge": ("qsub", "qstat", "qdel"),
    "lsf": ("bsub", "bjobs", "bkill"),
    "loadleveler": ("llsubmit", "llq", "llcancel"),
    "htcondor": ("condor_submit", "condor_q", "condor_rm"),
}
IDS = {"pbs": "{}.front", "loadleveler": "front.{}"}
REPLIES = {
    "slurm": "Submitted batch job {id}",
    "pbs": "{id}",
    "sge": 'Your job {id} ("{name}") has been submitted',
    "lsf": "Job <{id}> is submitted to default queue <short>.",
    "loadleveler": 'llsubmit: The job "{id}" has been submitted.',
    "htcondor": "1 job(s) submitted to cluster {id}.",
}
ROWS = {
    "slurm": "{id}|PENDING|Priority|0:00|{name}",
    "pbs": "Job Id: {id}.example\n    Job_Name = {name}\n    job_state = Q\n",
    "sge": "<job_list><JB_job_number>{id}</JB_job_number><JB_name>{name}</JB_name></job_list>",
    "lsf": "{id}|PEND|{name}",
    "loadleveler": "{id}.0!I!{name}",
    "htcondor": "{id} 1 {name}",
}
NO_ROWS = {"lsf": "No job found", "loadleveler": "There is currently no job status to report."}


def id_of(system, number):
    return IDS.get(system, "{}").format(number)


def submit(queue, arguments):
    script = Path(arguments[-1]).read_text() if arguments else sys.stdin.read()
    name = re.search(r"(?: -[JN]|_name =) (\S+)", script)[1]
    id = None
    for copy in range(queue.get("copies", 1)):
        id = id_of(queue["system"], 4242 + len(queue["calls"]) + copy)
        queue["jobs"][id] = {"name": name, "lag": queue.get("lag", 0)}
    print(queue.get("reply", REPLIES[queue["system"]]).format(id=id, name=name))
    return queue.get("status", 0)


def list_jobs(queue, arguments):
    system = queue["system"]
    rows = []
    for id, job in queue["jobs"].items():
        job["lag"] = job.get("lag", 0) - 1
        if job["lag"] < 0 and (system != "pbs" or any(id in each for each in arguments)):
            rows.append(ROWS[system].format(id=id, name=job["name"]))
    text = "\n".join(rows) or NO_ROWS.get(system, "")
    print("Maintenance on day\n2026")
    print(f"<job_info>{text}</job_info>" if system == "sge" else text)
    if system == "pbs" and (unknown := [id for id in arguments[1:] if id not in text]):
        print(*(f"qstat: Unknown Job Id {id}" for id in unknown), sep="\n")
        return 153
    return 0


def select(queue, arguments):
    print(2026, *(id for id, job in queue["jobs"].items() if job["name"] in arguments), sep="\n")
    return 0


def cancel(queue, arguments):
    found = [queue["jobs"].pop(id.removesuffix(".example"), None) for id in arguments]
    return 0 if all(found) else 1


def main(file, command, *arguments):
    queue = json.loads(Path(file).read_text())
    queue["calls"].append(command)
    actions = dict(zip(COMMANDS[queue["system"]], [submit, list_jobs, cancel], strict=True))
    action = actions.get(command, select)
    status = action(queue, arguments)
    Path(file).write_text(json.dumps(queue))
    if action is submit and queue.get("kills"):
        os.kill(os.getppid(), 9)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
