"""Measures what a bridge costs, compared with the same robot in this process.

    python benchmarks/bridge.py [--parts episodes,latency,contact,faults] [--episodes 100] [--first-seed 2000000]
                                [--bridge ros] [--profile panda] [--lose-every 0]

episodes  Paired episodes, the tasks in turn, through the bridge's `serve ... --fast` in another process.
latency   Episodes in real time: each call's wall-clock time, minus what that call takes on the robot itself.
contact   How much further the tool goes into an obstacle when the stop has to cross the bridge.
faults    Each fault of tests/bridge_faults.py in each phase of an episode.

--bridge is ros or remote. --profile (panda, fr3, ur5e or xarm6) and, over ROS, --lose-every (lose every Nth goal) apply
to the episodes.
"""

import argparse
import asyncio
import importlib
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import surehand as sh
from surehand.bridges.remote import robot_server
from surehand.bridges.remote.robot import RemoteRobot
from surehand.bridges.remote.sim_driver import SimDriver
from surehand.bridges.ros.robot import RosRobot
from surehand.bridges.ros.sim.server import Server
from surehand.robot.arm import arm_for
from surehand.robot.poses import from_rotation, grasp_rotation
from surehand.robot.profile import Profile
from surehand.robot.remote_settings import RemoteSettings
from surehand.robot.trajectory import time_scaled
from surehand.sim_envs.tasks import TASKS
from surehand.skills.overlap import meanwhile

ROOT = Path(__file__).parent.parent
PROFILE = sh.load_profile(ROOT / "examples" / "panda_ros.toml")
TIMED = ("occluded", "weigh", "lookalike", "covered")
BLOCK = sh.SceneObject(name="block", kind="box", color="red", position=(0.5, 0.0), size=(0.12, 0.12, 0.1), mass=1.0)


def answer(robot: Any, request: Any) -> Any:
    return robot.operator(request) if isinstance(request, sh.Question) else sh.score(robot, request)


def host_remote(pipe: Connection) -> None:
    """Do as `host_ros` does. The driver is idle whenever the pipe asks, since the client is waiting for the answer."""
    with suppress(EOFError):
        while True:
            task, seed, fast, profile, _ = pipe.recv()
            robot = sh.sim(task, seed, profile=profile)
            with robot_server.Server(SimDriver(robot, fast), port=0) as server:
                threading.Thread(target=server.run, daemon=True).start()
                pipe.send(server.url)
                for request in iter(pipe.recv, None):
                    pipe.send(answer(robot, request))


def host_ros(pipe: Connection) -> None:
    """Run the server in the other process. The simulator's truth travels by this pipe, never through the bridge."""

    async def serve(task: Any, seed: int, fast: bool, profile: Profile, lose_every: int) -> None:
        robot, asked = sh.sim(task, seed, profile=profile), asyncio.Event()
        server = Server(robot, 0, fast, lambda news: None, lose_every)
        running = asyncio.ensure_future(server.run())
        asyncio.get_running_loop().add_reader(pipe.fileno(), asked.set)
        pipe.send(server.url)
        while await asked.wait():
            asked.clear()
            if pipe.poll():
                if (request := pipe.recv()) is None:
                    break
                pipe.send(answer(robot, request))
        running.cancel()

    with suppress(EOFError):
        while True:
            asyncio.run(serve(*pipe.recv()))


class Host:
    """The process that serves the simulated robot."""

    def __init__(self, bridge: str) -> None:
        self._over_ros = bridge == "ros"
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        context.Process(target=host_ros if self._over_ros else host_remote, args=(theirs,), daemon=True).start()

    def ask(self, request: Any) -> Any:
        self._pipe.send(request)
        return self._pipe.recv()

    @contextmanager
    def robot(
        self, task: Any, seed: int, fast: bool, profile: Profile = PROFILE, lose_every: int = 0
    ) -> Iterator[RosRobot | RemoteRobot]:
        url = self.ask((task, seed, fast, profile, lose_every))
        remote = profile.model_copy(update={"ros": None, "remote": RemoteSettings(url=url)})
        with closing(RosRobot(profile, url) if self._over_ros else RemoteRobot(remote)) as robot:
            yield robot
        self._pipe.send(None)

    def score(self, result: sh.Result) -> Any:
        """Send only what `sh.score` reads, since the rest of a result is large."""
        read = {name: getattr(result, name) for name in ("outcome", "instruction", "goals", "clock", "steps")}
        return self.ask(argparse.Namespace(**read, p_commit=None))


def armed(robot: Any) -> sh.Guard:
    guard = sh.Guard(robot)
    guard.arm()
    return guard


def episodes(host: Host, count: int, first: int, profile: Profile, lose_every: int) -> None:
    totals: dict[str, Counter[str]] = {"in process": Counter(), "bridge": Counter()}
    for index in range(count):
        task, seed = list(TASKS)[index % len(TASKS)], first + index
        local = sh.sim(task, seed, profile=profile)
        here = sh.Controller(local).run(local.scene.instruction)
        with host.robot(task, seed, True, profile, lose_every) as robot:
            there = sh.Controller(armed(robot), operator=host.ask).run(local.scene.instruction)
            verdicts = sh.score(local, here), host.score(there)
        for total, result, verdict, other in zip(totals.values(), (here, there), verdicts, verdicts[::-1], strict=True):
            total.update(success=verdict.success, wrong=verdict.wrong, error=result.outcome == "error")
            total.update(alone=verdict.success and not other.success, extra=result.extra_calls)
        if verdicts[0].success != verdicts[1].success or there.outcome == "error":
            print(f"  {task} {seed}: {here.outcome} in process; bridge {there.outcome}: {there.message}", flush=True)
    print(f"{count} paired episodes from seed {first}\n{'':12}success  wrong  error  succeeded alone  extra calls")
    for name, t in totals.items():
        print(f"{name:12}{t['success']:7d}{t['wrong']:7d}{t['error']:7d}{t['alone']:17d}{t['extra'] / count:13.2f}")


class Timed(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    touched: bool
    start: float
    seconds: float


class Stopwatch:
    """Wraps a robot, and records each call with its result and its wall-clock time."""

    def __init__(self, robot: RosRobot | RemoteRobot) -> None:
        self.profile, self.stop, self.calls = robot.profile, robot.stop, []
        self.state, self.capture, self.follow, self.grip = map(
            self._timed, (robot.state, robot.capture, robot.follow, robot.grip)
        )

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments)
            self.calls.append(Timed(method.__name__, arguments, result is False, start, time.perf_counter() - start))
            return result

        return call


def latency(host: Host, first: int) -> None:
    added, tools = defaultdict(list), 0
    for task in TIMED:
        twin = sh.sim(task, first, profile=PROFILE)
        with host.robot(task, first, fast=False) as robot:
            watch = Stopwatch(robot)
            result = sh.Controller(armed(watch), operator=host.ask).run(twin.scene.instruction)
        tools += sum(call.kind == "external" for call in result.calls)
        for name, arguments, touched, _, wall in watch.calls:
            start = twin.state().time
            stopped = getattr(twin, name)(*arguments) is False
            added[name].append(1000 * (wall - (twin.state().time - start)))
            if stopped or touched:  # after a contact the two robots are no longer in one place
                print(f"  {task}: compared up to its first contact")
                break
    everything = np.concatenate(list(added.values()))
    print(f"Milliseconds added, in real time\n{'':10}calls    mean  median    95th")
    for name, values in (*added.items(), ("all", everything)):
        print(
            f"{name:10}{len(values):5d}{np.mean(values):8.1f}{np.median(values):8.1f}{np.quantile(values, 0.95):8.1f}"
        )
    print(f"Summed over each of {tools} external tool calls: {everything.sum() / tools:.0f} ms")


def contact(host: Host) -> None:
    scene, arm = sh.Scene(instruction="put the red box in the bin", objects=(BLOCK,)), arm_for(PROFILE)
    poses = [from_rotation(grasp_rotation(-np.pi / 2, 0.0), (0.5, 0.0, z)) for z in np.linspace(0.2, 0.02, 7)]
    path = [arm.solve(poses[0], PROFILE.home)]
    for T in poses[1:]:
        path.append(arm.solve(T, path[-1]))
    above = time_scaled(np.array([PROFILE.home, path[0]]), PROFILE)
    down = time_scaled(np.array(path), PROFILE, at_least=1.875 * 0.18 / PROFILE.motion.approach_speed)

    def think() -> None:
        """Keep Python's interpreter as busy as any planning could, for the whole descent."""
        end = time.monotonic() + down.duration
        while time.monotonic() < end:
            sum(range(1000))

    def press(robot: Any, work: Callable[[], None] | None = None) -> str:
        robot.follow(above, PROFILE.motion.contact_force)
        with meanwhile(robot, work):
            arrived, state = robot.follow(down, PROFILE.motion.contact_force), robot.state()
        height, force = 1000 * arm.tool_pose(state.joints)[2, 3], np.linalg.norm(state.force)
        return f"{'did not stop' if arrived else 'stopped'} at {height:.1f} mm and {force:.0f} N"

    print(f"Down onto a block at {PROFILE.motion.approach_speed} m/s")
    print(f"  in process: {press(sh.sim(scene, profile=PROFILE))}")
    for fast in (True, True, True, False, False, False):
        with host.robot(scene, 0, fast) as robot:
            print(f"  {'fast' if fast else 'real time'}: {press(robot)}")
    for _ in range(3):
        with host.robot(scene, 0, fast=False) as robot:
            print(f"  real time, while planning: {press(robot, think)}")


def faults(bridge: str) -> int:
    sys.path.insert(0, str(ROOT / "tests"))
    from bridge_faults import COVER, PHASES

    trial = importlib.import_module(f"{bridge}_faults").trial
    print(f"{'':20}" + "".join(f"{phase:10}" for phase in PHASES))
    broken, slowest = [], 0.0
    for fault in COVER:
        trials = [trial(fault, phase) for phase in PHASES]
        print(f"{fault:20}" + "".join(f"{each.outcome + '!' * bool(each.broken):10}" for each in trials), flush=True)
        broken += [f"{fault}, {phase}: {t.broken}" for phase, t in zip(PHASES, trials, strict=True) if t.broken]
        slowest = max(slowest, *(each.seconds for each in trials if each.outcome == "error"), 0.0)
    print(f"{len(broken)} of {len(COVER) * len(PHASES)} broke a rule; from fault to error took at most {slowest:.1f} s")
    print(*broken, sep="\n")
    return len(broken)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", default="episodes,latency,contact,faults")
    parser.add_argument("--bridge", default="ros", choices=("ros", "remote"))
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=2_000_000)
    parser.add_argument("--profile", default="panda", choices=("panda", "fr3", "ur5e", "xarm6"))
    parser.add_argument("--lose-every", type=int, default=0)
    options = parser.parse_args()
    if options.lose_every and options.bridge != "ros":
        parser.error("--lose-every imitates rosbridge, so it needs --bridge ros")
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state  # arming here must not clear the stop of a real robot
        parts, host = options.parts.split(","), Host(options.bridge)
        if "episodes" in parts:
            profile = sh.load_profile(ROOT / "examples" / f"{options.profile}_ros.toml")
            episodes(host, options.episodes, options.first_seed, profile, options.lose_every)
        if "latency" in parts:
            latency(host, options.first_seed)
        if "contact" in parts:
            contact(host)
        return int("faults" in parts and faults(options.bridge) > 0)


if __name__ == "__main__":
    sys.exit(main())
