"""Files and pickles of fits, paths and accumulators."""

import json
import os
import zlib
from pathlib import Path
from secrets import token_hex
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np

from quadopt.regression.state import FORMAT, TAGS, Reader, Writer, field_names
from quadopt.regression.storable import Storable
from quadopt.types import Array, Unchecked

PathLike: TypeAlias = str | os.PathLike[str]
_HEADER, _ZIP = "quadopt", b"PK\x03\x04"
_DAMAGE = BadZipFile, EOFError, zlib.error, LookupError, ValueError, TypeError, NotImplementedError


class _Refused(Exception):
    pass


def save(stored: Storable, path: PathLike) -> None:
    """As `Storable.save`."""
    if type(stored) not in TAGS:
        raise TypeError(f"A saved file cannot hold a {type(stored).__name__}. Pickle it.")
    writer, target = Writer(pickling=False), Path(path).resolve()
    header = json.dumps({"format": FORMAT, "state": writer.tree(stored)}).encode()
    arrays: dict[str, Unchecked] = {str(i): array for i, array in enumerate(writer.arrays)}
    arrays[_HEADER] = np.frombuffer(header, np.uint8)
    draft = target.with_name(f".{token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None  # not the draft's name
        raise
    finally:
        draft.unlink(missing_ok=True)


def load(path: PathLike) -> Unchecked:
    """Read a fit, path or accumulator that its ``save`` method wrote. No stored code is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The object that was saved.

    Raises
    ------
    ValueError
        If the file is of another kind, is damaged or cut short, or has a newer format.
    """
    with open(path, "rb") as file:
        try:
            if not _ZIP.startswith(file.read(len(_ZIP))):
                raise _Refused("is not an .npz file, so quadopt did not save it")
            file.seek(0)
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as parts:
                if _HEADER not in parts:
                    raise _Refused("is an archive that quadopt did not save")
                header = json.loads(parts[_HEADER].tobytes())
                if header["format"] > FORMAT:
                    raise _Refused(_too_new(header["format"]))
                arrays = [parts[str(i)] for i in range(len(parts) - 1)]
            native = [array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays]
            return Reader(native).value(header["state"])
        except _Refused as refusal:
            raise ValueError(f"{path} {refusal}.") from None
        except (*_DAMAGE, OSError) as error:
            raise ValueError(f"{path} is damaged or cut short ({error!r}).") from error


def _too_new(version: int) -> str:
    return f"has format {version}, but this quadopt reads only up to {FORMAT}. Upgrade quadopt"


def reduced(stored: Storable) -> tuple[object, ...] | None:
    """Return what pickle stores, with any attributes that were added. None for a subclass."""
    if type(stored) not in TAGS:
        return None
    writer, own = Writer(pickling=True), field_names(type(stored))
    added = {name: value for name, value in vars(stored).items() if name not in own}
    return restore, (FORMAT, writer.tree(stored), writer.arrays), added or None


def restore(version: int, tree: object, arrays: list[Array]) -> object:
    """Undo `reduced`."""
    if version > FORMAT:
        raise ValueError(f"This pickle {_too_new(version)}.")
    return Reader(arrays).value(tree)


restore.__module__ = "quadopt"  # the one address that pickles hold, so it must never change
