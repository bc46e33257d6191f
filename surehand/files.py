"""Reading the files that users type, and writing results without damaging earlier ones."""

import codecs
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from surehand.errors import InputError

WEIGHTS = Path(__file__).parent / "weights"


def read_text(path: Path) -> str:
    """Text as editors save it: UTF-8 or UTF-16, with or without a byte-order mark, or Windows-1252; any line ends."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file with its keys in lower case."""
    try:
        return _lower_keys(tomllib.loads(read_text(path)), path)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _lower_keys(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {}
    for key, item in value.items():
        if key.lower() in lowered:
            raise InputError(f"{path} gives the key {key!r} twice, in different letter case. Keep one.")
        lowered[key.lower()] = _lower_keys(item, path)
    return lowered


def write_atomically(path: Path, content: str | bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def prepare_folder(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Create an output folder before the work starts, and refuse to replace earlier results unasked."""
    taken = [name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{folder} already holds {' and '.join(taken)}. Choose another --out, or add --overwrite.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {folder}: {error.strerror}. Choose another --out.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to the folder {folder}. Choose another --out.")
