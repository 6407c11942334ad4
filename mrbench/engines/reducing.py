"""What one reduce task does, on any engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from mrbench.plan.jobs import TableFunction
from mrbench.profiler.journal import Recorder


@dataclass(frozen=True)
class ReduceWork:
    """All that a job's reduce tasks need. Unlike the Job, it brings no earlier jobs along."""

    reducer: TableFunction
    keys: list[tuple[str, ...]]  # of each map

    def __call__(self, tables: Sequence[pa.Table], task: Recorder) -> pa.Table:
        """Reduce one partition, given a table from each of the job's maps."""
        with task.doing("reduce"):
            output = self.reducer(*tables)
            task.count_input(*tables)
            task.count_output(output)
            task.sample_keys(tables, self.keys)
        return output
