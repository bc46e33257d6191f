"""`Source`: where a learned policy's actions come from."""

import hashlib
import inspect
import weakref
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import urlsplit

from surehand.errors import InputError
from surehand.extras import require_extra
from surehand.forking import SharedOnFork
from surehand.plugins import accepts, own_object
from surehand.robot.poses import Array
from surehand.skills.policy.failure import PolicyFailure as PolicyFailure
from surehand.skills.policy.layout import BadChunk, PolicyLayout, checked_actions
from surehand.skills.policy.naming import digest_of, name_of, owner_of
from surehand.skills.policy.worker import worker_for

FORM = "a function of (observation), an object with infer(observation), or a server's ws://HOST:PORT"
HANG_UP_WAIT = 1.0  # seconds; a call on a link that was cut returns at once, unless it is still connecting


class Source(Protocol):
    @property
    def name(self) -> str:
        """What the user calls the policy. Trust is learnt under this name."""

    @property
    def digest(self) -> str:
        """What identifies the policy in a certificate."""

    def actions(self, observation: Mapping[str, Any], first: bool) -> Array:
        """Return checked actions (horizon, width) in time, or raise `PolicyFailure`. `first` begins a new try."""


def make_source(policy: Any, layout: PolicyLayout, joints: int) -> "Local | Served":
    """Return the source for what a user gave as a policy, or raise `InputError`. `joints` counts the arm's joints."""
    if isinstance(policy, Local | Served):
        return policy
    if isinstance(policy, str) and "://" in policy:
        return Served(server_address(policy), layout, joints)
    given = policy.strip() if isinstance(policy, str) else None
    if given is not None and given.rpartition(":")[2].isdigit():
        raise InputError("policy looks like a server's address. Begin it with ws:// or wss://, as in ws://HOST:8000.")
    return Local(own_object("policy", policy, FORM), given, layout, joints)


def server_address(text: str) -> str:
    """Return a server's URL in its usual spelling, or raise `InputError`. No message repeats it, for a key's sake."""
    try:
        url = urlsplit(text.strip())
        usable = url.hostname and url.port != 0 and len(text.split()) == 1
    except ValueError:
        usable = False
    if not usable or url.scheme not in ("ws", "wss"):
        raise InputError("A policy server's address is ws://HOST:PORT or wss://HOST:PORT, such as ws://localhost:8000.")
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(
            "A policy server's address is stored in records and reports, so it takes no user, password or query. "
            "Give ws://HOST:PORT, and put the server's key in OPENPI_API_KEY."
        )
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"


class Asked(SharedOnFork):
    """A policy that is asked on its own thread, and has the layout's `timeout` to answer."""

    notice: str | None = None
    """A warning to show the user before a run, if any."""

    def __init__(self, policy: Any, layout: PolicyLayout, joints: int) -> None:
        self._infer, self._reset = getattr(policy, "infer", policy), getattr(policy, "reset", None)
        if not callable(self._infer) or not accepts(self._infer, ("observation",)):
            raise InputError(f"policy must be {FORM}, not {policy!r}. See docs/policies.md.")
        if self._reset is not None and not (callable(self._reset) and accepts(self._reset, ())):
            raise InputError("The policy's reset is called at the start of each try, so it must take no arguments.")
        if inspect.iscoroutinefunction(self._infer) or inspect.iscoroutinefunction(self._reset):
            raise InputError("The policy is async. Give a plain function, which may call asyncio.run.")
        self._layout, self._joints, self._worker = layout, joints, worker_for(owner_of(policy))

    def actions(self, observation: Mapping[str, Any], first: bool) -> Array:
        return self._worker.call(lambda: self._ask(observation, first), self._layout.timeout)

    def _ask(self, observation: Mapping[str, Any], first: bool) -> Array:
        if first and self._reset is not None:
            self._reset()
        reply = self._infer(dict(observation))
        try:  # reading a tensor may wait for its GPU, so this too is timed
            return checked_actions(self._layout, reply, self._joints)
        except BadChunk as error:
            raise PolicyFailure("bad_chunk", str(error)) from None


class Local(Asked):
    """A function or an object in this process."""

    def __init__(self, policy: Any, given: str | None, layout: PolicyLayout, joints: int) -> None:
        super().__init__(policy, layout, joints)
        self.name, self.digest = name_of(policy, given), digest_of(policy, given)


class Served(Asked):
    """A policy on a server that speaks openpi's protocol. A server that is down is tried again at each try."""

    def __init__(self, url: str, layout: PolicyLayout, joints: int) -> None:
        require_extra("openpi")
        from surehand.skills.policy.openpi import Client

        self.name, self._client = url, Client(url, layout.timeout)
        super().__init__(self._client, layout, joints)
        weakref.finalize(self, self._worker.post, self._client.close)
        try:
            self._worker.call(self._client.reset, layout.timeout)
        except PolicyFailure as failure:
            self._hang_up()
            self.notice = f"The policy {url} {failure}. Until it answers, Surehand picks with its own skills."

    @property
    def digest(self) -> str:
        """The address and the server's metadata. Other weights behind both go unnoticed."""
        return hashlib.sha256(self.name.encode() + self._client.metadata).hexdigest()

    def actions(self, observation: Mapping[str, Any], first: bool) -> Array:
        try:
            return super().actions(observation, first)
        except BaseException:
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        self._client.hang_up()
        self._worker.idle_within(HANG_UP_WAIT)
