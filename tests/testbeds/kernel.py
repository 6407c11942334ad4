"""A notebook's kernel on the Slurm testbed. Prints what the queue held after each cell."""

import json
import subprocess
import sys
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from tests.processes import wait_until


def queue():
    listed = subprocess.check_output(["squeue", "-h", "--name=blocker", "-o", "%i"], text=True)
    everything = subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True)
    return sorted(set(everything.split()) - set(listed.split()), key=int)


def main(data):
    kernel, client = start_new_kernel()
    seen = {}

    def cell(code, interrupt_when=None):
        request = client.execute(code, user_expressions={"value": "value"})
        if interrupt_when:
            wait_until(interrupt_when)
            kernel.interrupt_kernel()
        while (reply := client.get_shell_msg(timeout=200))["parent_header"]["msg_id"] != request:
            pass
        content = reply["content"]
        assert content.get("ename") == ("KeyboardInterrupt" if interrupt_when else None), content
        return interrupt_when or json.loads(
            content["user_expressions"]["value"]["data"]["text/plain"]
        )

    try:
        cell(f"import mrbench; value = 0; quick = dict(data={data!r}, queries=14, repeat=1)")
        cell("cluster = mrbench.open_cluster(site='site.yaml', nodes=3)")
        seen["opened"] = queue()
        hosts = "value = results.tasks.groupby('execution')['host'].nunique().tolist()"
        seen["hosts"] = cell(
            f"results = mrbench.run(cluster=cluster, nodes=[1, 3, 2], **quick); {hosts}"
        )
        seen["after a sweep"] = queue()
        cell("cluster.resize(1)")
        seen["shrunk"] = queue()

        blocker = ["sbatch", "--parsable", "-Jblocker", "-N3", "--exclusive", "--wrap=sleep 600"]
        job = subprocess.check_output(blocker, text=True).strip()
        cell("cluster.resize(3)", interrupt_when=lambda: len(queue()) == 3)
        seen["after an interrupted resize"] = queue()
        subprocess.run(["scancel", job], check=True)
        (seen["hosts when grown"],) = cell(
            f"results = mrbench.run(cluster=cluster.resize(2), **quick); {hosts}"
        )
        seen["grown"] = queue()
        cell("cluster.close()")
        seen["closed"] = queue()

        endless = "mrbench.run(site='site.yaml', out='out', **quick | dict(repeat=9999))"
        cell(endless, interrupt_when=lambda: any(Path("out/queries").glob("0*")))
        seen["after an interrupted run"] = queue()
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1])
