"""What the forks of an episode share. A fork is made with `copy.deepcopy`."""

from typing import Self


class SharedOnFork:
    """A base class for objects that do not change once they are made, so that forks use them without a copy.

    Such an object may keep caches, provided that they do not change any result.
    """

    def __deepcopy__(self, memo: object = None) -> Self:
        return self
