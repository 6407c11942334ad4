"""Checks a run at SF1 against the TPC's answer files, which we may not distribute.

    mrbench run --sf 1 --repeat 1 --out results/sf1
    python -m benchmarks.official_answers results/sf1 FOLDER_WITH_q1.out

The files round to cents, so a decimal may be half a cent off. All else must be equal, in order.
"""

import sys
from decimal import Decimal
from pathlib import Path

import numpy as np

import mrbench

# The kit's file has 348406.02 for Q17. The specification's own sample output has this.
CORRECTIONS = {17: [["348406.05"]]}


def agrees(ours, official):
    if isinstance(ours, Decimal):
        return abs(ours - Decimal(official)) <= Decimal("0.005")
    return str(ours).strip() == official.strip()


def main(results, answers):
    results, differing = mrbench.load(results), 0
    for number in range(1, 23):
        lines = (Path(answers) / f"q{number}.out").read_text().splitlines()[1:]
        official = np.array(CORRECTIONS.get(number) or [line.split("|") for line in lines])
        ours = results.answer(number, sf=1).to_numpy(dtype=object)
        same = ours.shape == official.shape and all(map(agrees, ours.flat, official.flat))
        differing += not same
        print(f"Q{number}: {len(ours)} rows, {'equal' if same else 'DIFFERENT'}")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
