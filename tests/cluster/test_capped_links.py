"""Links of a real Slurm cluster that are capped or dead. A cap is an upper bound on any machine."""

import pytest

from tests.testbeds.links import measure_on_testbed

pytestmark = pytest.mark.slow

SLURM_SETTINGS = {"NODES": "3"}
CAP = 40e6 / 8


def test_a_capped_direction_and_a_dead_pair_show_as_such(slurm_testbed, tmp_path):
    script, _, testbed = slurm_testbed
    cap = f"{script} cap {testbed} 40mbit n1 n2"
    # Packets for n3 then vanish without a word.
    cut = f"{script} on {testbed} n2 ip neigh replace 10.77.0.13 lladdr 02:00:00:00:00:01 dev eth0"
    (measured,) = measure_on_testbed(testbed, tmp_path, [(f"{cap} && {cut}", 12, True)], nodes=3)
    links = {(row["source"], row["target"]): row for row in measured["links"]}
    assert len(links) == 6
    for column in ("bytes_per_s", "tcp_bytes_per_s"):
        # A sender that was kept waiting for a CPU finds a new burst of 512 kB allowed.
        assert 0 < links["n1", "n2"][column] < 1.5 * CAP
        for healthy in [("n2", "n1"), ("n1", "n3"), ("n3", "n1")]:
            assert links[healthy][column] > 1.5 * CAP
    assert links["n2", "n3"]["bytes_per_s"] == links["n3", "n2"]["bytes_per_s"] == 0
