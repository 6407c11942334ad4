import time

import psutil

import mrbench


def is_over(process, patience=90):
    """Whether the process ends. An orphan that nobody reaps stays a zombie."""
    deadline = time.monotonic() + patience
    try:
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass
    return True


def wait_until(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


def kill_at_random(process, folder, draw):
    """SIGKILL, somewhere in the next few executions. What was stored before must stay."""

    def stored():
        return {path: path.stat().st_ino for path in folder.glob("queries/[0-9]*")}

    before, more = stored(), draw.randint(0, 12)
    wait_until(lambda: len(stored()) >= len(before) + more or process.poll() is not None, 120)
    time.sleep(draw.uniform(0, 0.2 if more else 3))
    process.kill()
    process.wait()
    assert before.items() <= stored().items()


def assert_full_grid(folder, grid):
    results = mrbench.load(folder)
    rows = results.queries.query("status != 'disturbed'")
    assert set(rows["status"]) == {"ok"}
    cells = rows[["sf", "nodes", "maps", "query", "repeat"]].itertuples(index=False, name=None)
    assert sorted(cells) == sorted(grid)
    for details in (results.stages, results.tasks):
        found = details.drop_duplicates("execution").set_index("execution")["query"]
        assert found[rows["execution"]].tolist() == rows["query"].tolist()
