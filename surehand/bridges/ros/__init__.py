"""ROS 2 through rosbridge: a `Robot` client, the checks of `doctor --robot`, and a simulated server."""

import importlib.util

from surehand.errors import InputError

EXTRA_PACKAGES = ("roslibpy", "websockets", "cbor2")


def require_extra() -> None:
    """Raise `InputError` unless the packages of the `ros` extra are installed."""
    if missing := [name for name in EXTRA_PACKAGES if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"The ROS bridge needs {' and '.join(missing)}. Install the ros extra: pip install '.[ros]' in a clone."
        )
