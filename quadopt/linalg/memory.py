"""Refuse work that cannot fit, before allocating it."""

import psutil


def fits(size: float) -> bool:
    """Say whether `size` more bytes can be had."""
    return size < 2**26 or size < psutil.virtual_memory().available


def require(size: float, what: str, remedy: str) -> None:
    """Raise MemoryError unless `size` more bytes can be had."""
    if not fits(size):
        free = psutil.virtual_memory().available
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free. {remedy}"
        )
