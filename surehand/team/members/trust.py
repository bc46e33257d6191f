"""`Trust`: how far a peer's sure claims have come true."""

from dataclasses import dataclass

SURE = 0.7  # a claim made with a lower probability is a guess, and does not enter the record
PRIOR_CLAIMS = 4.0  # a new peer is trusted as if it had kept this many claims
ALLOWANCE = 1.0  # this many claims may fail beyond what the peer's own probabilities admit
MEMORY = 0.95  # the weight that the record keeps at each new claim, so that a mended peer earns its trust back


@dataclass
class Trust:
    kept: float = 0.0
    promised: float = 0.0
    """The sum of the probabilities that the peer stated."""

    @property
    def value(self) -> float:
        """The factor in (0, 1] for the peer's probabilities. It is 1 for a peer that is right as often as it says."""
        return min(1.0, (self.kept + ALLOWANCE + PRIOR_CLAIMS) / (self.promised + PRIOR_CLAIMS))

    def record(self, stated: float, came_true: bool) -> None:
        if stated >= SURE:
            self.kept, self.promised = MEMORY * self.kept + came_true, MEMORY * self.promised + stated
