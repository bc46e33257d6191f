"""A profile's `[remote]` table. See docs/remote.md for every key."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from surehand.robot.values import IF_GIVEN, Record

Seconds = Annotated[float, Field(gt=0, le=3600)]


class RemoteTimeouts(Record):
    """Timeouts, in seconds of this computer's clock."""

    connect: Seconds = 5.0
    silence: Annotated[float, Field(ge=0.1, le=60)] = 1.0
    """How long either side may hear nothing from the other before it takes the link for lost."""
    answer: Seconds = 3.0
    frame: Seconds = 3.0
    grip: Seconds = 8.0
    stretch: Annotated[float, Field(ge=1, le=1000)] = 4.0
    """How many times longer than planned a motion may take, under a speed slider or in a slow simulator."""


class RemoteSettings(Record):
    url: str = "ws://127.0.0.1:9190"
    token_file: str | None = None
    """A file that holds the server's token. The token itself is never part of a profile."""
    ca_file: str | None = None
    """For wss://, the certificate to trust instead of the system's authorities."""
    goal_tolerance: Annotated[float, Field(gt=0, le=0.05)] = 0.01
    """Radians by which any joint may miss the goal on arrival."""
    noiseless: bool = False
    """Set this for simulated cameras without noise. Otherwise identical images mean that a camera is frozen."""
    stream: bool | None = IF_GIVEN
    """Set this to let the arm run on while a learned policy is asked. The driver must offer it."""
    timeouts: RemoteTimeouts = RemoteTimeouts()

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or (443 if parts.scheme == "wss" else 80)

    @model_validator(mode="before")
    @classmethod
    def _no_secret(cls, table: Any) -> Any:
        if isinstance(table, dict) and "token" in table:
            raise ValueError("profiles get shared, so put the token in token_file or in SUREHAND_REMOTE_TOKEN instead")
        return table

    @model_validator(mode="after")
    def _encrypted_if_certified(self) -> Self:
        if self.ca_file is not None and urlsplit(self.url).scheme != "wss":
            raise ValueError("ca_file is given, but ws:// is not encrypted; start the url with wss://")
        return self

    @field_validator("url")
    @classmethod
    def _websocket(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0:
            raise ValueError("give the server's address as ws://HOST:PORT, such as ws://127.0.0.1:9190")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("the address takes no password or query; put the token in remote.token_file")
        return url
