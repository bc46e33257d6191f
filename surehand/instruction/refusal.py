"""The exception by which each stage of reading refuses an order."""

Span = tuple[int, int]


class Refusal(Exception):
    """Why an order cannot be followed. `reading` turns it into an `InputError`.

    `rewordings` are whole orders, one for each thing that the person may have meant. They are not yet known to parse.
    `span` is the start and the end of the words at fault in the tidied text, and `name` is that of the name that holds
    them, if quotes could make it literal.
    """

    def __init__(self, cause: str, *rewordings: str, span: Span | None = None, name: Span | None = None) -> None:
        super().__init__(cause)
        self.cause, self.rewordings, self.span, self.name = cause, rewordings, span, name
