"""Checks that the optional packages of a feature are installed."""

import importlib.util

from surehand.errors import InputError

EXTRAS = {
    "ros": ("The ROS bridge", ("roslibpy", "websockets", "cbor2")),
    "export": ("Exporting a dataset", ("pyarrow",)),
    "remote": ("A remote robot", ("msgpack", "websockets")),
    "watch": ("The live page", ("viser",)),
    "openpi": ("A policy server", ("msgpack", "websockets")),
}
"""For each extra, what needs it and the packages that it installs."""


def require_extra(extra: str) -> None:
    """Raise `InputError` unless the packages of this extra are installed."""
    what, packages = EXTRAS[extra]
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"{what} needs {' and '.join(missing)}. Install the {extra} extra: pip install '.[{extra}]' in a clone."
        )
