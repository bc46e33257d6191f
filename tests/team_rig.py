"""Arms for testing a team's safety layer without perception."""

import math
import threading
from functools import cache

import numpy as np

import surehand as sh
from surehand.robot.arm import arm_for
from surehand.robot.base_pose import BasePose
from surehand.robot.poses import from_rotation, grasp_rotation
from surehand.robot.protocol import RobotState
from surehand.robot.safety.guard import Guard
from surehand.robot.timeline import Timeline
from surehand.robot.trajectory import time_scaled
from surehand.team.mail.link import Link
from surehand.team.mail.mailbox import Mailbox
from surehand.team.space.interlock import Interlock
from surehand.team.space.load import Load
from surehand.team.space.reserving import Reserving
from surehand.team.space.table import Table
from surehand.team.space.waiting import Waiting
from surehand.team.station import LiveStation

TIMEOUT = 10.0
BLOCK = {"name": "block", "kind": "box", "color": "red", "size": (0.04, 0.04, 0.06), "position": (0.55, 0.15)}
SCENE = sh.Scene(instruction="put the red box in the bin", objects=[BLOCK])


@cache
def profiles(count=2):
    """Two Pandas that face each other, and one at their side."""
    panda = sh.load_profile("panda")
    bases = BasePose(position=(1.15, 0.0), yaw=math.pi), BasePose(position=(0.575, 0.85), yaw=-math.pi / 2)
    return [panda, *(panda.model_copy(update={"base": base}) for base in bases[: count - 1])]


def simulated(engine="mujoco"):
    return sh.sim_team(sh.TeamScene(SCENE, profiles()), engine=engine)


class Puppet:
    """A robot that is wherever its trajectory says. Without a timeline it is real, and moves until it is stopped."""

    def __init__(self, profile, timeline=None):
        self.profile, self.timeline, self.simulated = profile, timeline, timeline is not None
        self.joints, self.gap, self.between_fingers = profile.home, profile.gripper.max_width, 0.0
        self.moving, self.stopped, self.motions = threading.Event(), threading.Event(), 0

    def state(self):
        return RobotState(self.joints, self.gap, np.zeros(3), self.timeline.now if self.timeline else 0.0)

    def capture(self):
        raise sh.RobotError("It has no picture to give.")

    def follow(self, trajectory, max_force):
        self.motions += 1
        self.moving.set()
        if self.timeline is None:
            assert self.stopped.wait(60), "the arm was never stopped"
            return False
        for joints in trajectory.positions[20::20]:
            self.timeline.wait(trajectory.duration / 5)
            self.joints = joints
        return True

    def grip(self, width, force):
        self.gap = max(width, self.between_fingers)

    def stop(self):
        self.stopped.set()


class Rig:
    """Each robot behind its guard, `Reserving` and station."""

    def __init__(self, robots):
        self.robots, self.timeline, guards = robots, robots[0].timeline, [Guard(each, armed=True) for each in robots]
        self.interlock = Interlock(Table([guard.profile for guard in guards]), self.timeline)
        waiting, link = Waiting(self.interlock, self.timeline, TIMEOUT), Link(self.timeline, sh.LinkFaults())
        self.held, self.arms, self.stations = list(self.interlock.arms.values()), [], []
        for guard, held in zip(guards, self.held, strict=True):
            self.arms.append(arm := Reserving(guard, held, self.interlock, self.timeline, waiting, Load()))
            mailbox = Mailbox(held.seat.name, link, self.timeline, TIMEOUT)
            self.stations.append(LiveStation(mailbox, arm, held, self.interlock, waiting))

    @classmethod
    def of_puppets(cls, count=2):
        timeline = Timeline(lambda: None, 0.05)
        return cls([Puppet(profile, timeline) for profile in profiles(count)])


def together(timeline, *jobs, seconds=300.0):
    """Run the jobs side by side, and return their tasks once all have ended."""
    tasks = [timeline.start(job) for job in jobs]
    assert timeline.drive(lambda: all(task.done for task in tasks), seconds), "a task never ended"
    return tasks


def move(robot, joints, max_force=30.0):
    return robot.follow(time_scaled(np.array([robot.state().joints, joints]), robot.profile, 2.5), max_force)


def reach(robot, *points):
    """Move the tool through points of the arm's base frame, pointing down, and stop at each."""
    for point in points:
        down = from_rotation(grasp_rotation(-np.pi / 2, 0.0), point)
        move(robot, arm_for(robot.profile).solve(down, robot.state().joints))


def visit(robot, *points):
    """Move through the points, and go home."""
    reach(robot, *points)
    move(robot, robot.profile.home)
