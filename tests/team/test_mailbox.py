"""Two mailboxes over a faulty link: each request is read at most once, and ends exactly once."""

import math

import numpy as np
import pytest

import surehand as sh
from surehand.robot.timeline import Timeline
from surehand.team.mail import link as link_module
from surehand.team.mail.link import Link
from surehand.team.mail.mailbox import Mailbox, Signal
from surehand.team.mail.messages import Area, Order, Question, Report, encode

TIMEOUT, LEASE = 10.0, 120.0
AREA = Area.of(np.ones((2, 2), bool))


def request(number, order=True):
    fields = {"recipient": "arm 2", "number": number, "goal": "x", "objects": AREA, "search": AREA}
    return Order(**fields, job="finish", alpha_final=0.9, lease=LEASE) if order else Question(**fields)


class Pair:
    """The second arm reports on each request after `seconds` of work."""

    def __init__(self, seconds=0.0, period=0.25, **faults):
        self.timeline, self.read, self.seconds = Timeline(lambda: None, period), [], seconds
        self.link = Link(self.timeline, sh.LinkFaults(**faults))
        self.first, self.second = (Mailbox(name, self.link, self.timeline, TIMEOUT) for name in ("arm 1", "arm 2"))
        self.tasks = [self.timeline.start(work) for work in (self.first.serve, self.second.serve, self.work)]

    def work(self):
        while self.timeline.wait(until=lambda: self.second.events):
            self.read.append(event := self.second.events.popleft())
            if not isinstance(event, Signal):
                self.timeline.wait(self.seconds)
                self.second.send(Report(recipient="arm 1", request=event.number, status="done"))

    def ask(self, message):
        """Return the report or the signal that ends a request, and the seconds that it took."""
        began = self.timeline.now
        self.first.send(message)
        while self.timeline.drive(lambda: self.first.events, LEASE + 4 * TIMEOUT):
            event = self.first.events.popleft()
            if isinstance(event, Signal) or event.request == message.number:
                assert not any(task.error for task in self.tasks)
                return event, self.timeline.now - began
        raise AssertionError("the request never ended")


def test_a_request_over_a_sound_link_takes_two_messages():
    pair = Pair(seconds=15)
    assert pair.ask(request(1))[0].status == "done" and len(pair.link.log) == 2


@pytest.mark.parametrize("seed", range(12))
def test_no_job_is_read_twice_or_after_a_later_one(seed):
    rng = np.random.default_rng(seed)
    pair = Pair(rng.uniform(0, 30), lost=rng.uniform(0, 0.6), late=rng.random(), repeated=1.0, delay=60.0, seed=seed)
    endings = [pair.ask(request(number, rng.random() < 0.5))[0] for number in range(1, 9)]
    pair.timeline.drive(lambda: False, 2 * LEASE)
    numbers = [event.number for event in pair.read if not isinstance(event, Signal)]
    reported = [each.request for each in (*endings, *pair.first.events) if isinstance(each, Report)]
    assert numbers == sorted(set(numbers)) and len(reported) == len(set(reported)) and set(reported) <= set(numbers)
    assert numbers and not any(isinstance(event, Signal) for event in pair.first.events)


@pytest.mark.parametrize(("order", "timeouts"), [(False, 1.2), (True, 3.0)])
def test_a_dead_peer_times_out(order, timeouts):
    pair = Pair()
    pair.tasks[1].paused_until = math.inf
    event, seconds = pair.ask(request(1, order))
    assert event == Signal(kind="silent", peer="arm 2") and seconds == pytest.approx(timeouts * TIMEOUT)


def test_a_peer_that_is_known_to_be_dead_is_not_waited_for():
    pair = Pair(seconds=math.inf)
    pair.first.send(request(1))
    pair.first.give_up("arm 2")
    pair.first.send(request(2))
    pair.timeline.drive(lambda: False, 2 * LEASE)
    assert list(pair.first.events) == [Signal(kind="silent", peer="arm 2")] * 2


def test_a_slow_peer_is_waited_for_until_its_lease_has_lapsed():
    assert Pair(seconds=100).ask(request(1))[0].status == "done"
    pair = Pair(seconds=math.inf)
    event, seconds = pair.ask(request(1))
    assert event.kind == "silent" and seconds == pytest.approx(LEASE + 3 * TIMEOUT)
    assert [event.kind for event in pair.second.events] == ["lapsed"]


def test_time_in_which_no_mailbox_could_run_does_not_count_against_a_peer():
    pair = Pair()
    pair.first.send(request(1, order=False))
    pair.timeline.drive(lambda: True)
    for task in pair.tasks:
        task.paused_until = 100.0
    pair.timeline.drive(lambda: pair.first.events, 200)
    assert isinstance(pair.first.events[0], Report)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:40], lambda data: b"\xff" + data, lambda d: d.replace(b'"version":1', b'"version":2')]
)
def test_bytes_that_cannot_be_read_count_as_lost(damage, monkeypatch):
    pair = Pair()
    monkeypatch.setattr(link_module, "encode", lambda m: damage(encode(m)) if not pair.link.log else encode(m))
    assert pair.ask(request(1, order=False))[0].status == "done" and len(pair.link.log) == 3


@pytest.mark.parametrize(
    "faults",
    [{"lost": 2}, {"late": "0.1"}, {"delay": math.inf}, {"killed": ["arm 2"]}, {"pause": math.nan}, {"seed": -1}],
)
def test_impossible_faults_are_refused(faults):
    with pytest.raises(sh.InputError, match=next(iter(faults))):
        sh.LinkFaults(**faults)
