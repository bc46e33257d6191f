"""`PolicyFailure`: why a policy gave no actions."""

from surehand.errors import one_line

MAX_MESSAGE = 300  # characters; a policy's own error may quote a whole array


class PolicyFailure(Exception):
    """The policy gave no usable actions. The message is a phrase that follows "the policy"."""

    def __init__(self, status: str, message: str) -> None:
        """`status` is `bad_chunk`, `stalled`, `lost` for a lost link, or `raised`."""
        line = one_line(message[: 10 * MAX_MESSAGE])
        super().__init__((line if len(line) <= MAX_MESSAGE else line[: MAX_MESSAGE - 1] + "…").rstrip("."))
        self.status = status
