"""`surehand serve ros`."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from surehand.cli.options import SceneOptions
from surehand.cli.serve_team import announced, ports_from, simulated_team
from surehand.errors import InputError

if TYPE_CHECKING:
    from surehand.sim_envs.team.sim_team import SimTeam

DEFAULT_PORT = 9090


@dataclass(kw_only=True)
class ServeRos(SceneOptions):
    """Serve a simulated robot behind the rosbridge protocol, to rehearse with."""

    port: int | None = None
    """The port on 127.0.0.1; 0 takes any free port. The default is the port of the profile's ros.url, or 9090.

    With a team task, each further arm takes the next port.
    """
    profile: str = "panda"
    """panda, fr3, ur5e or xarm6, served under its maker's ROS names; or a profile file with a [ros] table."""
    engine: str = "mujoco"
    """mujoco or pybullet."""
    objects: Path | None = None
    """A folder of scanned objects for the task to draw from."""
    fast: bool = False
    """Run each motion as quickly as the clients keep up, instead of in real time."""
    lose_every: int = 0
    """Lose every Nth goal without a reply, as the real rosbridge now and then does. 0 loses none."""
    out: Path | None = None
    """With a team task, the folder for the arms' profiles. The default is a temporary folder."""

    def execute(self) -> int:
        from surehand.extras import require_extra

        if self.lose_every < 0:
            raise InputError(f"--lose-every takes a count of goals, or 0 to lose none; got {self.lose_every}.")
        require_extra("ros")
        from surehand.bridges.ros.conventions import settings_of
        from surehand.bridges.ros.sim.drivers import with_driver
        from surehand.bridges.ros.sim.server import Server
        from surehand.robot.profile import load_profile
        from surehand.sim_envs.factory import sim

        if (team := simulated_team(self, self.engine)) is not None:
            return self._serve_team(team)
        profile = with_driver(load_profile(self.profile))
        robot = sim(self.source(), self.seed, engine=self.engine, profile=profile, objects=self.objects)
        port = (urlsplit(settings_of(profile).url).port or DEFAULT_PORT) if self.port is None else self.port
        server = Server(robot, port, self.fast, _tell, self.lose_every)
        print(f"A simulated {profile.name} is listening on {server.url}. Ctrl-C ends it.")
        print(f'The instruction of its scene: "{robot.scene.instruction}"')
        print(f"Its gripper follows the rules of {server.bridge.gripper.name}.", flush=True)
        with suppress(KeyboardInterrupt):
            asyncio.run(server.run())
        return 0

    def _serve_team(self, team: "SimTeam") -> int:
        from surehand.bridges.ros.conventions import settings_of
        from surehand.bridges.ros.sim.drivers import with_driver
        from surehand.bridges.ros.sim.server import Server, run_together

        servers, profiles = [], []
        ports = ports_from(DEFAULT_PORT if self.port is None else self.port, len(team))
        for robot, port in zip(team, ports, strict=True):
            ros = settings_of(with_driver(robot.profile))
            ros = ros if robot.senses_force else ros.model_copy(update={"force": None})
            robot.profile = robot.profile.model_copy(update={"ros": ros, "remote": None})
            servers.append(Server(robot, port, self.fast, _tell, self.lose_every))
            profiles.append(robot.profile.model_copy(update={"ros": ros.model_copy(update={"url": servers[-1].url})}))
        with announced(team, profiles, self.out), suppress(KeyboardInterrupt):
            asyncio.run(run_together(servers))
        return 0


def _tell(news: str) -> None:
    print(news, flush=True)
