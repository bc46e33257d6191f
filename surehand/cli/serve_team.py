"""What `serve remote` and `serve ros` share for a task of several arms: the table, the ports and the profiles."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli.options import SceneOptions, refuse_idle
from surehand.errors import InputError
from surehand.files import read_bytes, write_atomically

if TYPE_CHECKING:
    from surehand.robot.profile import Profile
    from surehand.sim_envs.team.sim_team import SimTeam

HEADER = "# Written by `surehand serve` for one arm of a simulated table. The next table that is served replaces it.\n"
LAST_PORT = 0xFFFF


def simulated_team(options: SceneOptions, engine: str) -> "SimTeam | None":
    """Return the table of a task for several arms, or None if the options describe a single arm."""
    from surehand.sim_envs.team.factory import is_team_task, sim_team

    if not isinstance(task := options.source(), str) or not is_team_task(task):
        refuse_idle(options, ("out",), "a task for one arm", ", or give a team task such as team-view")
        return None
    refuse_idle(options, ("profile", "objects"), "a team task, which brings its own arms and objects")
    return sim_team(task, options.seed, engine=engine)


def ports_from(first: int, count: int) -> Sequence[int]:
    """Return consecutive ports. If `first` is 0, each is 0, which takes any free port."""
    if not 0 <= first <= LAST_PORT + 1 - count:
        raise InputError(f"{count} arms need a --port from 1 to {LAST_PORT + 1 - count}, or 0 for any; got {first}.")
    return range(first, first + count) if first else [0] * count


@contextmanager
def announced(team: "SimTeam", profiles: Sequence["Profile"], out: Path | None) -> Iterator[None]:
    """Write the profiles with which a client connects, and say where they are. Without `out`, they are temporary."""
    with ExitStack() as undo:
        folder = out.expanduser() if out else Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="surehand-")))
        for path, profile in zip(_write_profiles(profiles, folder), profiles, strict=True):
            bridge = profile.remote or profile.ros
            assert bridge is not None
            print(f"A simulated {profile.name} is listening on {bridge.url}. Its profile: {path}")
        print(f'The instruction of the scene: "{team.scene.instruction}". Ctrl-C ends it.', flush=True)
        yield


def progress(team: "SimTeam") -> str:
    delivered = ", ".join(team.truth().judge("gave_up", ()).delivered) or "nothing"
    return f"Delivered so far: {delivered}. Ticks in which arms touched: {team.contacts}."


def _write_profiles(profiles: Sequence["Profile"], folder: Path) -> list[Path]:
    import tomli_w

    paths = [folder / f"arm{number}.toml" for number in range(1, len(profiles) + 1)]
    earlier = [path for path in folder.glob("arm*.toml") if read_bytes(path).startswith(HEADER.encode())]
    if taken := [path for path in paths if path.exists() and path not in earlier]:
        raise InputError(f"{taken[0]} exists, and `surehand serve` did not write it. Choose another folder for --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, profile in zip(paths, profiles, strict=True):
            write_atomically(path, HEADER + tomli_w.dumps(profile.model_dump(mode="json", exclude_none=True)))
    except OSError as error:
        raise InputError(f"Cannot write the profiles into {folder}: {error.strerror}. Choose another --out.") from None
    return paths
