"""The websocket server and the clock of `surehand serve ros`."""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress

import numpy as np
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

from surehand.bridges.ros.sim.bridge import Bridge, Client
from surehand.errors import InputError
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.world import TICK

HOST = "127.0.0.1"
MAX_MESSAGE_BYTES = 10_000_000  # bytes: rosbridge's limit on a message, and here also on a slow client's backlog
FRAME_PERIOD = 1 / 30
RUN_ON_TIME, FAST_RUN_ON_TIME = 3.0, 0.15  # seconds of physics after a goal ends: in real time, and with --fast
MAX_TICKS_AHEAD = 6  # ticks by which the clock may run ahead of the clients while there is no contact
CONTACT_FORCE = 2.0  # newtons of change since the goal began that count as a contact
MAX_DELAY = 2.0  # seconds: the longest wait for a client, and the most delay that the clock tries to make up


class Server:
    """Runs the simulation in real time or, with `fast`, as quickly as the clients keep up.

    While the simulation runs faster than real time, it regularly pings each client that subscribes to the robot's
    state, and waits for the answer. During a contact it does so at every tick. So a client's stop on contact takes
    effect a tick or two after the reading that caused it, at any speed, with no special code in the client.

    The physics pauses between goals. So a scene's events are timed from the first motion, and an idle server uses
    little CPU.
    """

    def __init__(
        self, robot: SimRobot, port: int, fast: bool, tell: Callable[[str], None], lose_every: int = 0
    ) -> None:
        self.bridge, self.fast, self._tell = Bridge(robot, tell, lose_every), fast, tell
        for name in self.bridge.sensors.cameras:
            self.bridge.drive.photograph(name)  # the first image takes seconds, and clients would time out
        self.connections: dict[Client, ServerConnection] = {}
        self._pongs: dict[Client, asyncio.Future[None]] = {}
        self._commanded, self._frame_due, self._resting_force = False, 0.0, np.zeros(3)
        if not 0 <= port <= 0xFFFF:
            raise InputError(f"A port is from 1 to 65535, or 0 for any free one; got {port}.")
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
        self.url = f"ws://{HOST}:{self._socket.getsockname()[1]}"

    async def run(self) -> None:
        """Serve until cancelled."""
        await run_together([self])

    async def _serve_client(self, connection: ServerConnection) -> None:
        def write(frame: str | bytes, droppable: bool) -> None:
            if not droppable or connection.transport.get_write_buffer_size() < MAX_MESSAGE_BYTES:
                broadcast([connection], frame)  # unlike `send`, it never waits

        connection.transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = Client(write)
        self.connections[client] = connection
        self.bridge.clients.append(client)
        try:
            with suppress(ConnectionClosed):
                async for text in connection:
                    self.bridge.receive(client, text)
        finally:
            self.bridge.clients.remove(client)
            del self.connections[client]
            self._pongs.pop(client, None)
            if self._commanded and not self.connections:
                self._commanded = False
                held = self.bridge.drive.robot.truth().judge("gave_up", ()).delivered
                self._tell(f"The last client left. The bin holds {', '.join(held) or 'nothing'}.")

    def _update_controllers(self, now: float) -> bool:
        """Give the arm and the gripper their set-points. Return whether either was busy."""
        bridge = self.bridge
        bridge.now, busy = now, bool(bridge.arm.active or bridge.gripper.active or bridge.gripper.moving)
        self._commanded |= busy
        bridge.arm.update(now)
        bridge.gripper.update(now)
        return busy

    def _publish(self, ticks: int, busy: bool) -> bool:
        """Publish the readings that are due. Return whether the arm has touched something since its goal began."""
        bridge, sensors, force = self.bridge, self.bridge.sensors, self.bridge.drive.force()
        self._resting_force = self._resting_force if busy else force
        published = [*sensors.joints(bridge.now, bridge.wanted)] if ticks % 2 else []
        published += sensors.wrench(bridge.now, bridge.wanted, force)
        for topic, message in published:
            bridge.publish(topic, message)
        if (started := time.monotonic()) >= self._frame_due:
            for name in sensors.cameras:
                for topic, message in sensors.camera(name, bridge.now, bridge.wanted):
                    bridge.publish(topic, message)
            self._frame_due = max(started + FRAME_PERIOD, time.monotonic() + TICK)  # a slow engine lowers the rate
        return bool(np.linalg.norm(force - self._resting_force) > CONTACT_FORCE)

    async def _let_clients_catch_up(self) -> None:
        """Ping the clients and wait. A client that missed a ping is skipped until it has answered."""
        pongs = []
        for client, connection in self.connections.items():
            prompt = client not in self._pongs or self._pongs[client].done()
            if prompt and client.subscriptions.keys() & self.bridge.sensors.states.keys():
                self._pongs[client] = asyncio.ensure_future(_await_pong(connection.ping))
                pongs.append(self._pongs[client])
        if pongs:
            await asyncio.wait(pongs, timeout=MAX_DELAY)


async def run_together(servers: Sequence[Server]) -> None:
    """Serve the arms of one table, or a single arm, on one clock until cancelled."""
    quiet = logging.Logger("surehand.serve_ros", logging.CRITICAL)  # do not log clients that disconnect
    options = {"compression": None, "max_size": MAX_MESSAGE_BYTES, "ping_interval": None, "close_timeout": 0.5}
    async with AsyncExitStack() as opened:
        for each in servers:
            listening = serve(each._serve_client, sock=each._socket, logger=quiet, **options)  # type: ignore[arg-type]
            await opened.enter_async_context(listening)
        await _run_clock(servers)


async def _run_clock(servers: Sequence[Server]) -> None:
    fast, (first, *others) = servers[0].fast, [server.bridge.drive for server in servers]
    now, due, awake_until, ticks = time.time(), time.monotonic(), 0.0, 0
    while True:
        now, ticks = now + TICK, ticks + 1
        if any(busy := [server._update_controllers(now) for server in servers]):
            awake_until = now + (FAST_RUN_ON_TIME if fast else RUN_ON_TIME)
        if awake := now <= awake_until:
            for other in others:
                other.join_next_tick()
            first.tick()
        touching = [server._publish(ticks, each) for server, each in zip(servers, busy, strict=True)]
        wall = time.monotonic()
        due = wall if (fast and awake) or wall - due > MAX_DELAY else due + TICK
        if due <= wall and (ticks % MAX_TICKS_AHEAD == 0 or any(touching)):
            for server in servers:
                await server._let_clients_catch_up()
        await asyncio.sleep(due - time.monotonic())


async def _await_pong(ping: Callable[[], Awaitable[Awaitable[float]]]) -> None:
    with suppress(ConnectionClosed):
        await (await ping())
