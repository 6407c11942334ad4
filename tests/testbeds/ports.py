"""Opens one node of site.yaml, and prints what listens in the cluster's own processes."""

import psutil

import mrbench
from tests.processes import answers_http, listening, ports_of, scheduler_of

if __name__ == "__main__":
    inherited = listening([psutil.Process()])  # salloc leaves its own socket open in its command
    with mrbench.open_cluster(site="site.yaml", nodes=1) as held, held.part(1) as cluster:
        found, named = ports_of(cluster.client)
        # Given no interface, a worker listens on all of its node's.
        assert {port for _, port in found} == {port for _, port in named}
        ports = named | (listening([psutil.Process(), scheduler_of(cluster.client)]) - inherited)
        print(f"{cluster.kind}: {len(ports)} ports, {sum(map(answers_http, ports))} answer HTTP")
