"""Asking a learned policy, in this process or on a server, and what becomes of one that fails."""

import gc
import sys
import threading
from functools import partial

import msgpack
import numpy as np
import pytest
from helpers import PLAIN, PROFILE
from policy_server import LONG, chunk, policy_server, unserved

import surehand as sh
from surehand.skills.policy import openpi
from surehand.skills.policy.source import PolicyFailure, make_source

SEEN = {"image": np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[:, ::-1], "joints": np.ones(7), "prompt": "größer"}
STILL = np.zeros((10, 8))
BRIEF = 0.2  # seconds; the time-out of a policy that is meant to miss it


def source_of(policy, timeout=LONG):
    return make_source(policy, sh.PolicyLayout(timeout=timeout), 7)


def failure_of(source, first=True):
    with pytest.raises(PolicyFailure) as raised:
        source.actions(SEEN, first)
    return f"{raised.value.status}: {raised.value}"


class Stateful:
    def __init__(self):
        self.heard, self.threads = [], set()

    def reset(self):
        self.heard.append("reset")

    def infer(self, observation):
        self.heard.append(observation["prompt"])
        self.threads.add(threading.current_thread())
        return {"actions": STILL}


def test_a_policy_is_reset_for_each_try_and_keeps_one_thread_until_it_is_dropped():
    policy = Stateful()
    sources = [source_of(policy), source_of(policy.infer)]
    for index, first in ((0, True), (1, False), (0, True)):
        assert np.array_equal(sources[index].actions(SEEN, first), STILL)
    (thread,) = policy.threads
    assert policy.heard == ["reset", "größer", "größer", "reset", "größer"] and thread.daemon
    del sources
    gc.collect()
    thread.join(LONG)
    assert not thread.is_alive()


def test_a_stuck_policy_is_never_entered_twice_and_its_late_reply_is_never_used():
    release, calls = threading.Event(), []

    def policy(observation):
        calls.append(release.wait(LONG))
        return STILL + len(calls)

    assert failure_of(source_of(policy, BRIEF)) == "stalled: gave no answer in 0.2 s"
    gc.collect()
    later = source_of(policy)
    assert failure_of(later) == "stalled: has still not returned from an earlier call"
    release.set()
    assert later._worker.idle_within(LONG) and later.actions(SEEN, True)[0, 0] == len(calls) == 2


@pytest.mark.parametrize(
    ("policy", "says"),
    [
        (lambda seen: seen["state"], "raised: raised KeyError: 'state'"),
        (lambda seen: sys.exit("no\nGPU\x1b"), "raised: raised SystemExit: no GPU"),
        (lambda seen: STILL * np.nan, "bad_chunk: returned a NaN"),
        (lambda seen: STILL[0], "bad_chunk: returned the shape (8,)"),
    ],
)
def test_a_policys_faults_are_failures(policy, says):
    assert failure_of(source_of(policy)).startswith(says)


def test_different_policies_get_different_names_and_one_policy_keeps_its_name():
    def scaled(observation, by):
        return STILL * by

    def loading(checkpoint):
        last = ""

        def policy(observation):
            nonlocal last
            last += checkpoint
            return STILL

        return policy

    weighed, named = Stateful(), Stateful()
    weighed.digest, named.name = "abc", "pi-kitchen"
    policies = [lambda seen: STILL, lambda seen: STILL + 1, partial(scaled, by=1), partial(scaled, by=2)]
    policies += [loading("a.pt"), loading("b.pt"), Stateful(), weighed, named]
    sources = [source_of(policy) for policy in policies]
    assert len({each.name for each in sources}) == len({each.digest for each in sources}) == len(policies)
    for policy, source in zip(policies, sources, strict=True):
        source.actions(SEEN, True)
        assert source_of(policy).name == source.name
    assert sources[-1].name == "pi-kitchen" and source_of(Stateful).name == f"{__name__}:Stateful"


async def awaited(observation):
    return STILL


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"policy_layout": sh.PolicyLayout()}, "no policy"),
        ({"policy": Stateful, "policy_layout": sh.PolicyLayout(exterior_camera="top")}, "Unknown fixed camera"),
        ({"policy": Stateful, "policy_layout": "no-such-layout.toml"}, "no-such-layout"),
        ({"policy": lambda observation, mask: 0}, r"function of \(observation\)"),
        ({"policy": awaited}, "async"),
        ({"policy": "my/policy.py"}, "module:name"),
        ({"policy": "localhost:8000"}, "ws://"),
        ({"policy": "http://me:secret@localhost:8000"}, "ws://HOST:PORT"),
        ({"policy": "ws://localhost:secret"}, "ws://HOST:PORT"),
        ({"policy": "ws://me:secret@localhost:8000"}, "OPENPI_API_KEY"),
        ({"policy": "wss://localhost?key=secret"}, "OPENPI_API_KEY"),
    ],
)
def test_bad_arguments_are_refused_at_once(settings, says):
    with pytest.raises(sh.InputError, match=says) as raised:
        sh.Controller(sh.sim(PLAIN), **settings)
    assert "secret" not in str(raised.value)


def test_a_policy_is_refused_where_it_could_not_run(monkeypatch):
    with pytest.raises(sh.InputError, match="only assess"):
        sh.Controller(PROFILE, policy=Stateful)
    with pytest.raises(sh.InputError, match="team"):
        sh.Team([sh.Controller(sh.sim(PLAIN), policy=Stateful), sh.sim(PLAIN)])
    monkeypatch.setitem(sys.modules, "msgpack", None)
    with pytest.raises(sh.InputError, match="openpi extra"):
        source_of(f"ws://127.0.0.1:{unserved()}")


def test_a_server_gets_the_observation_and_the_key_by_no_proxy(monkeypatch):
    monkeypatch.setenv("OPENPI_API_KEY", "secret\n")
    monkeypatch.setenv("ws_proxy", f"http://127.0.0.1:{unserved()}")
    monkeypatch.setenv("no_proxy", "")
    with policy_server(lambda seen: chunk(0.5), key="secret") as server:
        source = source_of(server.url.upper() + "/")
        assert [source.actions(SEEN, first)[9, 7] for first in (True, False, True)] == [0.5] * 3
        assert source.name == server.url and source.notice is None and len(server.links) == 1
        np.testing.assert_equal(server.seen[0], SEEN)
        del source
        server.links[0].recv_events_thread.join(LONG)
        assert server.links[0].close_code == 1000  # a dropped source leaves in good order
        monkeypatch.setenv("OPENPI_API_KEY", "other")
        assert "Put the key in OPENPI_API_KEY" in source_of(server.url).notice


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (
            "Traceback:\n  line 1\nKeyError: 'state' for secret\n",
            "raised: failed on its server: KeyError: 'state' for *",
        ),
        (None, "lost: has lost the link"),
        (b"\xc1", "bad_chunk: sent a reply that is not a message"),
        (chunk(dtype="|O"), "bad_chunk: sent a reply that is not a message"),
        (chunk(shape=(10, 7)), "bad_chunk: returned the shape (10, 7)"),
        (chunk(shape=(200, 8)), "lost: has lost the link"),
    ],
    ids=["error", "dropped", "garbage", "objects", "narrow", "too large"],
)
def test_the_next_try_goes_on_after_a_servers_failure(reply, says, monkeypatch):
    monkeypatch.setenv("OPENPI_API_KEY", "secret")
    monkeypatch.setattr(openpi, "MAX_REPLY_BYTES", 2000)
    replies = iter([reply, chunk(0.25)])
    with policy_server(lambda seen: next(replies), key="secret") as server:
        source = source_of(server.url)
        assert failure_of(source).startswith(says) and source.actions(SEEN, True)[0, 0] == 0.25


def test_a_servers_late_reply_is_not_taken_for_the_next():
    release = threading.Event()
    answers = iter([lambda: release.wait(LONG) and chunk(1.0), lambda: chunk(0.25)])
    with policy_server(lambda seen: next(answers)()) as server:
        source = source_of(server.url)
        patient, source._layout = source._layout, sh.PolicyLayout(timeout=BRIEF)
        assert failure_of(source).startswith("stalled")
        release.set()
        source._layout = patient
        assert source.actions(SEEN, True)[0, 0] == 0.25


def test_a_server_that_is_down_gives_a_notice_and_is_used_once_it_is_up():
    source = source_of(f"ws://127.0.0.1:{(port := unserved())}")
    assert "has no server that answers" in source.notice and failure_of(source).startswith("lost")
    digests = {source.digest}
    for weights in ("old", "new"):
        with policy_server(port=port, greeting=msgpack.packb({"weights": weights})):
            assert source.actions(SEEN, True).shape == (10, 8)
            digests.add(source.digest)
    assert len(digests) == 3
    with policy_server(greeting=b"hello") as server:
        assert "does not speak openpi's protocol" in source_of(server.url).notice


def test_the_encoding_is_that_of_openpis_own_client():
    theirs = pytest.importorskip("openpi_client.msgpack_numpy")
    message = SEEN | {"step": np.float32(0.5)}
    assert openpi.pack(message) == theirs.packb(message)
    np.testing.assert_equal(openpi.unpack(theirs.packb(message)), message)
