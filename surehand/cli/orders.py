"""Reads the orders of `surehand run --orders`, one to a line, and keeps a folder for each in `--out`."""

import codecs
import io
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from surehand.errors import InputError
from surehand.files import decode, prepare_folder, read_text
from surehand.overwriting import Backup

STANDARD_INPUT = "-"
MAX_FILE_BYTES = 10_000_000  # far more than the orders of a month
# A comment starts the line, or follows the order as a # that stands alone and outside quotes.
_ORDER = re.compile(r'(?!#)((?:"[^"]*"|.)*?)(?:\s+#(?:\s.*)?)?')
_FOLDER = re.compile(r"order-\d+")


@dataclass(frozen=True)
class Order:
    text: str
    number: int | None = None
    """Counts the orders from 1. None for a command's only instruction."""
    line: int | None = None
    """The order's line in the file or the stream."""

    @property
    def keys(self) -> dict[str, int | None]:
        """The keys that tell this order's summary from those of the command's other orders."""
        return {} if self.number is None else {"order": self.number, "line": self.line}

    @property
    def folder(self) -> str:
        """The name of the order's folder within `--out`."""
        return "" if self.number is None else f"order-{self.number:04d}"


def from_file(path: Path) -> list[Order]:
    if not (orders := list(_orders_in(read_text(path, MAX_FILE_BYTES).split("\n")))):
        raise InputError(f"{path} holds no order. Write one on each line, such as: put the red can in the bin")
    return orders


def from_standard_input() -> Iterator[Order]:
    """Yield each order as soon as its line is complete."""
    if sys.stdin is None:
        raise InputError("--orders - reads standard input, which is closed. Give a file, or pipe the orders in.")
    return _orders_in(_arriving_lines())


def _arriving_lines() -> Iterator[str]:
    if not isinstance(raw := getattr(sys.stdin, "buffer", None), io.BufferedReader):
        yield from sys.stdin
    elif raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        yield from io.TextIOWrapper(raw, "utf-16", errors="replace")
    else:
        for line in raw:
            yield from decode(line).removesuffix("\n").split("\n")


def _orders_in(lines: Iterable[str]) -> Iterator[Order]:
    count = 0
    for number, line in enumerate(lines, 1):
        if (found := _ORDER.fullmatch(line.lstrip("\ufeff").strip())) and found[1]:
            count += 1
            yield Order(found[1], count, number)


def prepare(out: Path, overwrite: bool) -> tuple[Backup, list[str]]:
    """Create and lock `--out` for several orders. Return the backup, and the earlier orders' folders to move there."""
    backup = Backup(out, "orders")
    prepare_folder(out, (backup.path.name,), overwrite)
    earlier = sorted(path.name for path in out.iterdir() if _FOLDER.fullmatch(path.name))
    if earlier and not overwrite:
        raise InputError(f"{out} already holds {earlier[0]}. Choose another --out, or add --overwrite.")
    return backup, earlier
