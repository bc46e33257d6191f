"""Reads the name `llm:URL#SETTING=VALUE#...`. No error repeats the URL, in case a key was typed into it."""

import math
import os
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from surehand.errors import InputError, pick
from surehand.plugins import is_own

PREFIX = "llm:"
KEY_VARIABLE, MODEL_VARIABLE = "OPENAI_API_KEY", "OPENAI_MODEL"
DEFAULT_TIMEOUT = 30.0  # seconds; a small model on one CPU core needs a third of this, once its prompt is cached
MAX_TIMEOUT = 3600.0
SETTINGS = ("model", "timeout", "p_int")
_SHOWS = {"show": True, "hide": False}
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(?![\w.-])", re.IGNORECASE)
_FORM = "Give llm: and the server's URL, such as llm:http://127.0.0.1:8080 or llm:https://api.openai.com/v1."


@dataclass(frozen=True)
class Settings:
    url: SplitResult
    """The server's URL, without `/chat/completions` and without a final slash."""
    model: str | None
    """None stands for the first model that the server lists."""
    timeout: float
    """The seconds allowed for one step's whole reply."""
    shows_p_int: bool


def names_llm(gate: object) -> bool:
    """Whether `gate` is `llm:URL`. A user's own module called `llm` keeps the form `llm:name`."""
    text = gate.strip() if isinstance(gate, str) else ""
    return text.lower().startswith(PREFIX) and not (text[len(PREFIX) :].isidentifier() and is_own(text))


def read_settings(name: str) -> Settings:
    address, _, rest = name[len(PREFIX) :].partition("#")
    url, given = _url(address.strip()), dict[str, str]()
    for part in filter(None, re.split("[#&]", rest)):
        word, _, value = part.partition("=")
        if not value.strip():
            raise InputError("A setting of the gate llm: is #model=NAME, #timeout=SECONDS or #p_int=hide.")
        if (word := pick("llm setting", word, SETTINGS)) in given:
            raise InputError(f"The gate llm: has the setting {word} twice. Give it once.")
        given[word] = value.strip()
    model = given.get("model") or os.environ.get(MODEL_VARIABLE, "").strip() or None
    shows = _SHOWS[pick("p_int setting", given.get("p_int", "show"), _SHOWS)]
    return Settings(url, model, _seconds(given["timeout"]) if "timeout" in given else DEFAULT_TIMEOUT, shows)


def _url(address: str) -> SplitResult:
    try:
        url = urlsplit(f"http://{address}" if _LOOPBACK.match(address) else address)
        host, port = url.hostname, url.port
        (host or "").encode("idna")
    except ValueError:
        raise InputError(f"The gate's URL has a host or a port that is not valid. {_FORM}") from None
    if url.scheme not in ("http", "https") or not host or port == 0:
        raise InputError(f"The gate's URL needs http:// or https://, and then a host. {_FORM}")
    if "@" in url.netloc or not re.fullmatch(r"(api-version=[\w.-]+)?", url.query):
        raise InputError(
            "The gate's URL is written into every trace, so it may hold no password, and no query but api-version. "
            f"Put a key into the environment variable {KEY_VARIABLE}, and settings after #, as in #model=NAME."
        )
    if not re.fullmatch(r"[!-~]+", address):
        raise InputError(f"The gate's URL holds a space or a character that is not ASCII. {_FORM}")
    return url._replace(path=url.path.rstrip("/").removesuffix("/chat/completions"))


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= MAX_TIMEOUT:
        raise InputError(f"The gate's timeout is a number of seconds above 0 and up to {MAX_TIMEOUT:g}, not {text!r}.")
    return seconds
