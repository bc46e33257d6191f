"""Reads the files that users type, and writes results without damaging earlier ones."""

import hashlib
import json
import logging
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from surehand.errors import InputError

PACKAGE = Path(__file__).parent
WEIGHTS = PACKAGE / "weights"
MAX_BYTES = 200_000_000  # the size limit for any kind of file that has no limit of its own
MAX_TOML_BYTES = MAX_JSON_BYTES = 1_000_000
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")  # Latin-1 accepts every byte, so the library never has to guess
# Each pair is a pattern in a line that failed to parse, and the advice for that mistake.
_TOML_FIXES = (
    ("[\u2018\u2019\u201c\u201d]", 'Use straight quotes (").'),
    ("[\u200b\u2212]", "Retype the line: it holds a special space or minus sign."),
    (r'"[^"]*\\', "Write paths with forward slashes."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"=\s*-?\d+,\d|[\s\[,=-]\.\d", "Write numbers like 0.5, with a point and a digit before it."),
    (r"^[^\"#]*=[^\"#]*\d\s*(mm|cm|m|kg|g|s)\b", "Write numbers without units, in metres, kilograms and seconds."),
    (r"=\s*(?!true|false)[A-Za-z]", "Put text in quotes."),
)
_reserved: ContextVar[tuple[ExitStack, set[Path]] | None] = ContextVar("reserved", default=None)
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of undecodable bytes even for an empty file


def read_bytes(path: Path, limit: int | None = MAX_BYTES) -> bytes:
    """Read a file, and refuse it above `limit` bytes. Pass None for a file that Surehand itself appends to."""
    try:
        with path.open("rb") as file:
            raw = file.read(-1 if limit is None else limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if limit is not None and len(raw) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e6:g} MB. Give a smaller file.")
    return raw


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, limit))


def decode(raw: bytes) -> str:
    """Decode UTF-8, Windows-1252, or UTF-16 with a byte-order mark. Every line end becomes a newline."""
    text = UnicodeDammit(raw, user_encodings=_ENCODINGS).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_versioned(path: Path, what: str, version: int, fix: str) -> dict[str, Any]:
    """Read a JSON object, and refuse it if its `version` key is newer than `version`.

    Error messages use `what` for the kind of file and `fix` for the advice.
    """
    try:
        stored = json.loads(read_text(path, MAX_JSON_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not {what}, since it is not JSON ({error}). {fix}") from None
    if not isinstance(stored, dict) or not isinstance(stored.get("version"), int):
        raise InputError(f"{path} is not {what}. {fix}")
    if stored["version"] > version:
        raise InputError(f"{path} has format {stored['version']}; this Surehand reads {version}. Upgrade Surehand.")
    return stored


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, and return its content with every key in lower case."""
    text = read_text(path, MAX_TOML_BYTES)
    try:
        data = _parse_toml(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {_explain_toml_error(str(error), text)}") from None
    return _lower_keys(data, path)


def _parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. Invalid text is tried again without code fences and no-break spaces, which pasting can add."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(re.sub(r"(?m)^```\w* *$", "", text.replace("\u00a0", " ")))


def _explain_toml_error(problem: str, text: str) -> str:
    """Return the parser's message, followed by the offending line and the likely fix."""
    lines = text.rstrip().split("\n")
    found = re.search(r"at line (\d+)", problem)
    problem = problem.replace("at end of document", f"at line {len(lines)}, the end of the file")
    line = lines[min(int(found[1]), len(lines)) - 1] if found else lines[-1]
    fix = next((f" {fix}" for pattern, fix in _TOML_FIXES if re.search(pattern, line)), "")
    if "overwrite" in problem:
        fix = " Give each key once; a [[...]] line that starts a new entry may be missing above."
    return f"{problem}: {line.strip()[:100]!r}.{fix}"


def _lower_keys(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {}
    for key, item in value.items():
        plain = key.strip().lower()
        if plain in lowered:
            raise InputError(f"{path} gives the key {key!r} twice, in different letter case. Keep one.")
        lowered[plain] = _lower_keys(item, path)
    return lowered


@cache
def fingerprint() -> str:
    """Return a hash of the installed package: its code, profiles and weights."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in (".py", ".toml", ".json", ".safetensors"):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def cache_folder(name: str) -> Path:
    """Create and return the folder `name` in the user's cache, or in SUREHAND_CACHE if that is set."""
    folder = Path(os.environ.get("SUREHAND_CACHE") or user_cache_path("surehand")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create the cache {folder}: {error.strerror}. Set SUREHAND_CACHE to a folder that you can write to."
        ) from None
    return folder


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file so that, after a crash or a full disk, it holds either the old content or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())  # without this, a power cut after the rename could leave an empty file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Reserve `path` for one writer, or raise `InputError` if another has it. A killed writer's lock is released."""
    lock_file = path.with_name(f".{path.name}.lock")
    try:
        held = FileLock(lock_file, timeout=0, thread_local=False).acquire()
    except Timeout:
        raise InputError(
            f"Another running program is writing {path}. Wait until it ends, or choose another place for the results."
        ) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()  # while the lock is held, so that the next writer must create a new lock file


@contextmanager
def reserving_outputs() -> Iterator[None]:
    """Run one command. Every name that it gives to `prepare_folder` stays locked until the block ends."""
    with ExitStack() as locks:
        locks.callback(_reserved.reset, _reserved.set((locks, set())))
        yield


def prepare_folder(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Create an output folder before the work starts, and refuse to replace `names` unless `overwrite` is set.

    Inside `reserving_outputs`, this also locks `names`, so that a second command cannot write them at the same time.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {folder}: {error.strerror}. Choose another --out.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to the folder {folder}. Choose another --out.")
    names = sorted(names)  # in a fixed order, so that one of two commands that start together gets every lock
    if (reserved := _reserved.get()) is not None:
        locks, paths = reserved
        for name in names:
            if (path := folder.resolve() / name) not in paths:
                locks.enter_context(locked(folder / name))
                paths.add(path)
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {' and '.join(taken)}. Choose another --out, or add --overwrite.")
