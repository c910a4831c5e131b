"""Time quadopt beside its peers: python -m tests.benchmarks [group ...]. Linux only."""

import argparse
import warnings
from importlib import import_module

from threadpoolctl import threadpool_info

GROUPS = [
    "ridge",
    "dense",
    "sparse",
    "factor",
    "graphs",
    "constrained",
    "many",
    "selection",
    "penalties",
    "clients",
    "interfaces",
    "startup",
    "sweep",
]


if __name__ == "__main__":  # Dask's workers import this module too
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"any of {GROUPS}, or group.function; default all"
    )
    warnings.simplefilter("ignore")
    for choice in parser.parse_args().groups or GROUPS:
        group, _, function = choice.partition(".")
        module = import_module(f"tests.benchmarks.{group}")
        blas = {
            (i.get("architecture"), i["num_threads"])
            for i in threadpool_info()
            if "architecture" in i
        }
        print(f"\n== {choice} (BLAS kernels and threads: {blas})")
        getattr(module, function or "run")()
