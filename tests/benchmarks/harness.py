"""One race: every contender's time, peak memory and error on the same input."""

import ctypes
import gc
import re
import time
from pathlib import Path

import numpy as np


def _kilobytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(function):
    """Return the result, the seconds and the rise in resident bytes, C libraries included."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _kilobytes("VmRSS"), time.perf_counter()
    result = function()
    return result, time.perf_counter() - start, 1024 * (_kilobytes("VmHWM") - before)


def measure(function, rounds=3):
    """Take the best of several rounds. A run of over 15 seconds is made once."""
    time.sleep(0.15)  # the last contender's BLAS threads stop spinning
    result, best, peak = peak_memory(function)
    if best < 15:
        result, best, peak = peak_memory(function)  # the first run may have compiled
        calls = int(np.clip(0.05 / best, 1, 1000))
        for _ in range(rounds if best < 1 else 1):
            start = time.perf_counter()
            for _ in range(calls):
                function()
            best = min(best, (time.perf_counter() - start) / calls)
    return result, best, peak


def race(title, contenders, error):
    """Print a line for each contender, and return its time over the first one's."""
    print(title)
    times = {}
    for name, function in contenders.items():
        result, times[name], peak = measure(function)
        ratio = times[name] / next(iter(times.values()))
        print(
            f"  {name:<22}{1000 * times[name]:>12,.3f} ms{ratio:>9.2f}×"
            f"{peak / 1e6:>9,.0f} MB   error {error(result):.0e}"
        )
    return {name: seconds / next(iter(times.values())) for name, seconds in times.items()}


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
