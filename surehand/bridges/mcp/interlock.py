"""Decides whether the agent may move the arm. Anyone can disarm it; only the person at the console can arm it."""

import threading
from contextlib import suppress

from surehand.bridges.mcp.catalog import Reasons
from surehand.bridges.mcp.console import Console, printable, whereabouts
from surehand.controller.episode import Episode
from surehand.errors import RobotError
from surehand.robot.operator import Question
from surehand.robot.safety.guard import Guard

MAX_QUOTE_LENGTH = 200  # characters of the agent's words that a person is shown


class Interlock:
    def __init__(self, guard: Guard, console: Console, connected: bool) -> None:
        self.guard, self.console, self.connected = guard, console, connected
        self.busy = threading.Lock()
        """This lock is held while a call runs."""
        self.barred: str | None = None
        """Why the server has disarmed the robot, if it has."""

    @property
    def armed(self) -> bool:
        """Whether calls may move the arm or, in a dry run, be planned."""
        return self.barred is None and (self.guard.armed or self.guard.dry_run)

    @property
    def refusal(self) -> str:
        why = self.barred or (
            f"it was stopped {self.guard.stopped}" if self.guard.stopped else "nobody has armed it yet"
        )
        return (
            f"The robot is disarmed, since {why}. No tool can arm it. Ask the user to run `{self.console.command}` "
            "in a terminal of their own, and to type `arm` there."
        )

    def bar(self, why: str) -> None:
        """Disarm, so that no further call may move the arm. This never blocks, and does not halt a running motion."""
        if self.barred is None:
            self.barred = why
            self.console.say(f"Disarmed, since {why}.")

    def stop(self, why: str) -> None:
        self.bar(why)
        self.guard.stop()

    def greet(self) -> str:
        guard = self.guard
        robot = f"The robot {guard.profile.name} is {'connected' if self.connected else 'simulated'}"
        if self.armed:
            return f"{robot}. This is a dry run: nothing moves." if guard.dry_run else f"{robot}, and armed."
        stopped = f" It was stopped {guard.stopped}." if guard.stopped else ""
        advice = " Before you arm it, clear the cell and empty the gripper." if self.connected else ""
        return f"{robot}, and disarmed.{stopped}{advice}"

    def arm(self) -> str:
        if not self.busy.acquire(blocking=False):  # a stopped call must end before the robot is armed again
            return "It is armed already." if self.armed else "A call is still running. Type `arm` again in a moment."
        try:
            self.barred = None
            self.guard.arm()
        finally:
            self.busy.release()
        if self.guard.dry_run:
            return "Armed, but this is a dry run: calls are planned again, and nothing moves."
        return "Armed: the agent may now move the arm. Keep clear of it. Enter stops it."

    def unwatched(self) -> None:
        """Disarm a connected robot and halt any motion, because the person's console has closed."""
        if self.connected and self.armed:
            self.bar("the person's console was closed")
            if self.busy.locked():
                with suppress(RobotError):  # nobody is left to tell, and the running call reports the fault
                    self.guard.stop()

    def may_release(self, episode: Episode, reasons: Reasons | None) -> bool | None:
        """Ask the person to approve a release at the goal's destination.

        The facts come from the controller. The agent's own words are quoted, and marked as the agent's.
        """
        seen, held, situation = episode.assessment, episode.belief.held, episode.situation
        assert held is not None
        lines = [
            f"APPROVE? Release the held object {printable(situation.goal.destination)}. This cannot be undone.",
            f"  Taken from: {whereabouts(held.track.cloud.center)} (object {held.track.id})",
            f"  Taken for:  {quoted(seen.words)}, with p_right {seen.p_right:.3f}",
        ]
        if (anchor := situation.anchor) is not None:
            lines.append(f"  Goes to:    {whereabouts(anchor.cloud.center)} (object {anchor.id})")
        if len(episode.goals) > 1 or situation.goal.count != 1:
            step = f"{len(episode.ledger.steps) + 1} of {len(episode.goals)}, {quoted(str(situation.goal))}"
            lines.append(f"  Step:       {step}, with {episode.ledger.delivered} delivered so far")
        lines += [f"  The agent says: {quoted(reasons.objective)}"] if reasons else []
        return self.console.approve(lines, lambda: self.armed)

    def operator(self, question: Question) -> int | None:
        return self.console.which(question, lambda: self.armed)


def quoted(text: str) -> str:
    return repr(printable(" ".join(text.split()), MAX_QUOTE_LENGTH))
