"""`Source`: where a learned policy's actions come from."""

from collections.abc import Mapping
from typing import Any, Protocol

from surehand.robot.poses import Array


class PolicyFailure(Exception):
    """The policy gave no usable actions. The message is a phrase that follows "the policy"."""

    def __init__(self, status: str, message: str) -> None:
        """`status` is `bad_chunk`, `stalled`, `lost` for a lost link, or `raised`."""
        super().__init__(message)
        self.status = status


class Source(Protocol):
    @property
    def name(self) -> str:
        """What the user calls the policy. Trust is learnt under this name."""

    @property
    def digest(self) -> str:
        """What identifies the policy in a certificate."""

    def actions(self, observation: Mapping[str, Any], first: bool) -> Array:
        """Return checked actions (horizon, width) in time, or raise `PolicyFailure`. `first` begins a new try."""
