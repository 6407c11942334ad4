"""Checks a run at SF1 against the TPC's answer files, which we may not distribute.

    mrbench run --sf 1 --repeat 1 --out results/sf1
    python tests/benchmarks/official_answers.py results/sf1 FOLDER_WITH_q1.out

The files round to cents, so ours are rounded likewise and must then be equal, in order.
"""

import sys
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import mrbench

# The kit's file has 348406.02 for Q17. The specification's own sample output has this.
CORRECTIONS = {17: [["348406.05"]]}


def printed(value):
    if isinstance(value, Decimal):
        value = value.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return str(value).strip()


def main(results, answers):
    results, differing = mrbench.load(results), 0
    for number in range(1, 23):
        lines = (Path(answers) / f"q{number}.out").read_text().splitlines()[1:]
        official = [[cell.strip() for cell in line.split("|")] for line in lines]
        ours = [list(map(printed, row)) for row in results.answer(number, sf=1).itertuples(False)]
        same = ours == CORRECTIONS.get(number, official)
        differing += not same
        print(f"Q{number}: {len(ours)} rows, {'equal' if same else 'DIFFERENT'}")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
