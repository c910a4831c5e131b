"""python -m tests.campaign COUNT [FIRST] runs the problems with so many consecutive numbers.

Set NUMBA_BOUNDSCHECK=1 and a scratch NUMBA_CACHE_DIR to check the kernels' indices too.
"""

import sys
import traceback

from tests.campaign import one_problem
from tests.campaign.common import OUTCOMES

count, first = (*map(int, sys.argv[1:]), 0)[:2]
failures = 0
for number in range(first, first + count):
    try:
        one_problem(number)
    except Exception as error:
        failures += 1
        trial = traceback.extract_tb(error.__traceback__)[2].name
        print(number, trial, type(error).__name__, " ".join(str(error).split())[:400], flush=True)
for (kind, outcome), times in sorted(OUTCOMES.items()):
    print(f"{kind:<16} {outcome:<17} {times:>8,}")
print(f"{failures} failures in {count:,} problems")
sys.exit(failures > 0)
