"""The server of `serve ros` on a thread and a free loopback port, with ways to watch it and to make it misbehave."""

import asyncio
import json
import re
import threading
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path

import cbor2
import numpy as np
from bridge_faults import LONG, within_limits
from helpers import ARM, PLAIN, scene, thing
from websockets.sync.client import connect

import surehand as sh
from surehand.bridges.ros import messages
from surehand.bridges.ros.robot import RosRobot
from surehand.bridges.ros.sim.server import Server
from surehand.robot.poses import from_rotation, grasp_rotation
from surehand.robot.ros_settings import RosSettings
from surehand.robot.trajectory import time_scaled

EXAMPLES = Path(__file__).parent.parent / "examples"


@cache
def _example(name):
    return sh.load_profile(EXAMPLES / f"{name}_ros.toml")


def profile_with(name="panda", **tables):
    """An example's profile with patient time-outs, and these keys of its [ros] tables replaced."""
    ros = _example(name).ros.model_dump()
    ros["timeouts"] |= dict.fromkeys(("connect", "silence", "answer", "frame", "grip"), LONG)
    ros |= {key: ros[key] | value if isinstance(value, dict) else value for key, value in tables.items()}
    return _example(name).model_copy(update={"ros": RosSettings.model_validate(ros)})


PROFILE = profile_with()
ROS = PROFILE.ros
BLOCK = scene(thing("target", "red box", (0.5, 0.0), size=(0.045, 0.045, 0.06), mass=0.3), words="red box")


def impatient(robot, **timeouts):
    """Shorten time-outs once a fault is in place, so that a slow machine cannot trip them before it."""
    short = robot._timeouts.model_copy(update=timeouts)
    robot._timeouts = robot._camera._timeouts = short
    robot._readings._ros = robot._readings._ros.model_copy(update={"timeouts": short})


def swing(start, radians=0.3, seconds=0.0):
    goal = np.array(start)
    goal[0] += radians
    return time_scaled(np.array([start, goal]), PROFILE, seconds)


def vertical(robot, *heights):
    """Move the tool through these heights over the block, and say whether it arrived."""
    path = [robot.state().joints]
    for z in heights:
        path.append(ARM.solve(from_rotation(grasp_rotation(-np.pi / 2, 0.0), (0.5, 0.0, z)), path[-1]))
    return robot.follow(time_scaled(np.array(path), PROFILE, 0.8), PROFILE.motion.contact_force)


def advised_scale(advice, camera):
    """The depth scale that the doctor advises. Its second digit depends on the noise of the frame that it got."""
    return float(re.search(rf"{re.escape(camera)}\.depth_scale to about (\d+\.\d+)", advice)[1])


def later(message, seconds):
    return message | {"header": messages.header(messages.stamp_of(message) + seconds, message["header"]["frame_id"])}


class Raw:
    """A client that shares no code with Surehand's."""

    def __init__(self, cell):
        self._socket = cell.enter_context(connect(cell.url, max_size=None, max_queue=None, proxy=None))

    def send(self, **operation):
        self._socket.send(json.dumps(operation))

    def hear(self, op=None):
        while True:
            data = self._socket.recv(LONG)
            heard = cbor2.loads(data) if isinstance(data, bytes) else json.loads(data)
            if op in (None, heard["op"]):
                return heard

    def goal(self, args, action=ROS.arm.action, kind=messages.FOLLOW, **more):
        self.send(op="send_action_goal", action=action, action_type=kind, args=args, **{"id": "goal"} | more)

    def close(self):
        self._socket.close()


class Cell(ExitStack):
    """Its attributes may be set while it runs."""

    def __init__(self, scene=PLAIN, profile=PROFILE, fast=True, seed=0, lose_every=0):
        super().__init__()
        self.sim, self.news, self.requests, self.replies = sh.sim(scene, seed, profile=profile), [], [], []
        self.server = Server(self.sim, 0, fast, self.news.append, lose_every)
        self.bridge, self.url = self.server.bridge, self.server.url
        self.edit = lambda topic, message: message
        """Changes a message before it is published, or drops it by returning None."""
        self.hears = lambda request: True
        self.answers = lambda operation: True
        self.each_tick = self.on_goal = lambda: None
        self.blocking = False
        """As rosbridge 2.1 by default: a pending goal holds up its connection, and a rejected one gets no reply."""
        self.dead = False
        self.path = [self.bridge.drive.joints]
        self._queues = {}
        self._intercept()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self.server.run())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self.callback(self._end)

    def connect(self, profile=None):
        return self.enter_context(closing(RosRobot(profile or self.sim.profile, self.url)))

    def do(self, act):
        """On the server's thread, between two ticks."""

        async def run():
            return act()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(LONG)

    def mid_motion(self, act, ticks=25):
        """Do this once, so many ticks into the arm's next motion."""
        left = [ticks]

        def count():
            left[0] -= self.bridge.arm.active is not None
            if not left[0]:
                self.each_tick = lambda: None
                act()

        self.each_tick = count

    def cut(self, dead=True):
        """Drop every connection, as when rosbridge is killed. The controllers run on."""
        self.dead = dead
        for connection in self.server.connections.values():
            connection.transport.abort()

    def hang(self):
        """Keep the sockets open, and neither read nor write."""
        self.edit, self.answers = (lambda topic, message: None), (lambda operation: False)
        for client, connection in self.server.connections.items():
            client.subscriptions.clear()
            connection.transport.pause_reading()

    impatient = staticmethod(impatient)

    def is_idle(self):
        return self.bridge.arm.active is None and self.bridge.gripper.active is None

    def goals(self):
        return [request for request in self.requests if request["op"] == "send_action_goal"]

    def within_limits(self):
        return within_limits(self.path, self.sim.profile)

    def _intercept(self):
        bridge = self.bridge
        publish, handle, reply, tick = bridge.publish, bridge.handle, bridge.reply, bridge.drive.tick

        def published(topic, message):
            if (message := self.edit(topic, message)) is not None:
                publish(topic, message)

        def handled(client, request):
            if self.dead:
                self.cut()
                return
            if client in self._queues:
                self._queues[client].append(request)
                return
            self.requests.append(request)
            if self.blocking and request["op"] == "send_action_goal":
                self._queues[client] = []
            if self.hears(request):
                handle(client, request)
            if request["op"] == "send_action_goal" and not client.blocked:
                self.on_goal()

        def replied(client, request, **operation):
            ended = operation["op"] == "action_result"
            if self.answers(operation) and not (self.blocking and ended and not operation["result"]):
                self.replies.append(operation)
                reply(client, request, **operation)
                for waiting in self._queues.pop(client, ()) if ended else ():
                    handled(client, waiting)

        def ticked():
            tick()
            self.path.append(bridge.drive.joints)
            self.each_tick()

        bridge.publish, bridge.handle, bridge.reply, bridge.drive.tick = published, handled, replied, ticked

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.close()

    def _end(self):
        self.do(self.cut)
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(LONG)
