"""Reads an arm's moments straight from its record, for the part of a run that a replay could not repeat.

A record holds frames, motions, and each call's reasons and probabilities. It holds no maps and no candidates.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surehand.controller.recording.record_file import Called, Chosen, Reply, Request, State, read_frame, read_log
from surehand.controller.results.call_reasons import Contract
from surehand.controller.results.thresholds import Thresholds
from surehand.perception.view import observe
from surehand.robot.arm import arm_for
from surehand.robot.profile import Profile
from surehand.robot.trajectory import Trajectory
from surehand.skills.tool import Option
from surehand.watch.feed import CALLS_SHOWN, Doing, Odds, Thought
from surehand.watch.motion import Motion


def recorded_moments(folder: Path, profile: Profile) -> Iterator[tuple[float, Thought, Motion]]:
    """Yield the seconds since the first reading, with the thought and the motion, after each entry of the record."""
    start, entries = read_log(folder)
    thought = Thought(thresholds=Thresholds(start.alpha, start.alpha_final))
    motion, now = Motion(profile.home, profile.gripper.max_width), 0.0
    zero = next((entry.time for entry in entries if isinstance(entry, State)), 0.0)
    calls = [entry for entry in entries if isinstance(entry, Called)]
    following = 0.0  # the duration of the motion that awaits its reply
    for entry in entries:
        if isinstance(entry, State):
            now = max(now, entry.time - zero)
            streamed = tuple(part for part in motion.parts if now < part[0] + part[1].duration)
            motion = Motion(np.array(entry.joints), entry.gripper_width, streamed)
        elif isinstance(entry, Request) and entry.type == "follow":
            motion = replace(motion, parts=((now, _trajectory(entry.numbers, profile)),))
            following = motion.parts[0][1].duration
        elif isinstance(entry, Request) and entry.type == "stream":
            part = entry.numbers[0] - zero, _trajectory(entry.numbers[1:], profile)
            motion = replace(motion, parts=(*motion.parts[-1:], part))
        elif isinstance(entry, Reply) and entry.checksum is not None:
            view = observe(read_frame(folder, entry), arm_for(profile))
            thought = replace(thought, views=(view,), objects=view.clouds)
        elif isinstance(entry, Chosen) and calls:
            thought = _making(thought, calls[0])
        elif isinstance(entry, Called):
            returned = (*thought.calls, (entry.time, entry.tool, calls.pop(0).message))
            thought = replace(thought, doing=None, calls=returned[-CALLS_SHOWN:])
        elif following:  # the motion has arrived, or else the next reading says where it ended
            now, following = now + following * (isinstance(entry, Reply) and bool(entry.value)), 0.0
            motion = Motion(motion.joints_at(now), motion.width)
        yield now, thought, motion


def _making(thought: Thought, call: Called) -> Thought:
    contract = Contract(call.objective, call.uncertainty, call.expected_change, call.stop_condition)
    doing = Doing(Option(call.tool, call.arguments, 0.0, "think"), contract if call.objective else None, None)
    return replace(thought, odds=Odds(call.p_int, call.p_right, call.factors), doing=doing)


def _trajectory(summary: list[float], profile: Profile) -> Trajectory:
    """Return the coarse motion of a `motion_summary`, which is good only for drawing."""
    positions = np.reshape(summary[2:], (-1, len(profile.joints)))
    return Trajectory(np.linspace(0, summary[1], len(positions)), positions, np.zeros_like(positions))
