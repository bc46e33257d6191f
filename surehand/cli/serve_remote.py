"""`surehand serve remote`."""

import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli.options import SIMULATION_OPTIONS, SceneOptions, refuse_idle
from surehand.cli.serve_team import announced, ports_from, progress, simulated_team
from surehand.errors import InputError
from surehand.files import read_bytes, write_atomically

if TYPE_CHECKING:
    from surehand.bridges.remote.robot_server import Server
    from surehand.bridges.remote.sim_table import SimTable
    from surehand.robot.remote_settings import RemoteSettings
    from surehand.sim_envs.team.sim_team import SimTeam

SERVER_FILE = "robot_server.py"


@dataclass(kw_only=True)
class ServeRemote(SceneOptions):
    """Serve a simulated robot behind the remote protocol, or copy out the server for your own driver."""

    copy_to: Path | None = None
    """Write robot_server.py into this folder, such as your driver's, and serve nothing."""
    port: int | None = None
    """The port on 127.0.0.1; 0 takes any free port. The default is the port of the profile's remote.url, or 9190.

    With a team task, each further arm takes the next port.
    """
    profile: str = "panda"
    """panda, fr3, ur5e, xarm6, or a profile file."""
    engine: str = "mujoco"
    """mujoco or pybullet."""
    objects: Path | None = None
    """A folder of scanned objects for the task to draw from."""
    fast: bool = False
    """Run each motion as quickly as possible, instead of in real time."""
    out: Path | None = None
    """With a team task, the folder for the arms' profiles. The default is a temporary folder."""

    def execute(self) -> int:
        if self.copy_to is not None:
            refuse_idle(
                self, (*SIMULATION_OPTIONS, "port", "fast", "out"), "--copy-to", ", or leave out --copy-to to serve"
            )
            print(f"Wrote {_copy_server(self.copy_to.expanduser())}. Import serve from it; see docs/remote.md.")
            return 0
        from surehand.extras import require_extra

        if self.port is not None and not 0 <= self.port <= 0xFFFF:
            raise InputError(f"A port is from 1 to 65535, or 0 for any free one; got {self.port}.")
        require_extra("remote")
        from surehand.bridges.remote.sim_driver import SimDriver
        from surehand.robot.remote_settings import RemoteSettings
        from surehand.sim_envs.factory import sim

        if (team := simulated_team(self, self.engine)) is not None:
            return self._serve_team(team)
        robot = sim(self.source(), self.seed, engine=self.engine, profile=self.profile, objects=self.objects)
        settings = robot.profile.remote or RemoteSettings()
        port = settings.port if self.port is None else self.port
        with _listen(SimDriver(robot, self.fast), port, settings) as server, suppress(KeyboardInterrupt):
            print(f"A simulated {robot.profile.name} is listening on {server.url}. Ctrl-C ends it.")
            print(f'The instruction of its scene: "{robot.scene.instruction}"', flush=True)
            while True:
                server.run(once=True)
                delivered = robot.truth().judge("gave_up", ()).delivered
                print(f"The client left. Delivered so far: {', '.join(delivered) or 'nothing'}.", flush=True)
        return 0

    def _serve_team(self, team: "SimTeam") -> int:
        from surehand.bridges.remote.sim_table import SimTable
        from surehand.robot.remote_settings import RemoteSettings

        settings = [robot.profile.remote or RemoteSettings() for robot in team]
        ports = ports_from(settings[0].port if self.port is None else self.port, len(team))
        table, servers, profiles = SimTable(team, self.fast), [], []
        with ExitStack() as opened, suppress(KeyboardInterrupt):
            for robot, driver, port, own in zip(team, table.drivers, ports, settings, strict=True):
                servers.append(server := opened.enter_context(_listen(driver, port, own)))
                remote = own.model_copy(update={"url": server.url, "ca_file": None})
                profiles.append(robot.profile.model_copy(update={"remote": remote, "ros": None}))
            with announced(team, profiles, self.out):
                for server in servers:
                    threading.Thread(target=_attend, args=(server, table, team), daemon=True).start()
                table.run()
        return 0


def _listen(driver: object, port: int, settings: "RemoteSettings") -> "Server":
    from surehand.bridges.remote.link import token_of
    from surehand.bridges.remote.robot_server import Server

    try:
        return Server(driver, port=port, token=token_of(settings))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def _attend(server: "Server", table: "SimTable", team: "SimTeam") -> None:
    """Serve one arm's clients, until the table's simulation has ended."""
    with suppress(SystemExit):
        while True:
            server.run(once=True)
            print(f"The client of {server.url} left. {table.call(lambda: progress(team))}", flush=True)


def _copy_server(folder: Path) -> Path:
    source, path = (files("surehand.bridges.remote") / SERVER_FILE).read_bytes(), folder / SERVER_FILE
    if folder.suffix == ".py" or folder.is_file():
        raise InputError(f"--copy-to takes a folder, not the file {folder}. Give . for the present folder.")
    if path.exists() and read_bytes(path) != source:
        raise InputError(f"{path} exists, and differs from this version. Move it away first, in case you changed it.")
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(path, source)
    return path
