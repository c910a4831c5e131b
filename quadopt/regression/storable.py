"""What every fit, path and accumulator inherits, to be saved or pickled."""

from os import PathLike
from typing import SupportsIndex


class Storable:
    """Its file and its pickle hold one versioned state, which names no class by its module."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write an ``.npz`` file of plain arrays, which `quadopt.load` reads.

        Parameters
        ----------
        path : str or path
            Used as it is, with no suffix added. A file there is replaced only once the new one is
            whole.
        """
        from quadopt.regression.storage import save  # which imports every such class

        save(self, path)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        from quadopt.regression.storage import reduced

        return reduced(self) or super().__reduce_ex__(protocol)
