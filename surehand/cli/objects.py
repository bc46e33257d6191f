"""`surehand objects get` and `surehand objects list`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import tyro

from surehand.cli.output import print_json
from surehand.errors import pick
from surehand.files import prepare_folder


@dataclass
class ObjectsGet:
    """Download a set of scanned objects for --objects.

    After an interruption, the same command resumes where it stopped.
    """

    name: tyro.conf.Positional[str]
    """The set: ycb."""
    _: KW_ONLY
    out: Path = Path("ycb")
    """The folder to download into. Each object gets a subfolder."""
    url: str | None = None
    """A mirror that has the layout of YCB's own site."""

    def execute(self) -> int:
        from rich.console import Console
        from rich.progress import DownloadColumn, Progress

        from surehand.sim_envs.scenes import ycb

        pick("object set", self.name, ["ycb"])
        site, out = ycb.check_url(ycb.SITE if self.url is None else self.url), self.out.expanduser()
        prepare_folder(out, (), overwrite=False)
        missing = [name for name in ycb.CATALOGUE if not ycb.has(out, name)]
        with Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)) as bars:
            bar = bars.add_task("", total=None, visible=bool(missing))
            for number, name in enumerate(missing, 1):
                bars.reset(bar, description=f"{number} of {len(missing)}: {name}")
                ycb.download(name, out, site, lambda done, size: bars.update(bar, completed=done, total=size))
        print(f"{out} holds {len(ycb.CATALOGUE)} objects, of which {len(missing)} are new.\n{ycb.CREDIT}")
        print(f"Use: --objects {out}")
        return 0


@dataclass
class ObjectsList:
    """Show the names, sizes and masses of a folder's objects, and which can be targets."""

    folder: tyro.conf.Positional[Path]
    """A folder of objects, as --objects takes it."""
    _: KW_ONLY
    json: bool = False
    """Print one JSON object."""

    def execute(self) -> int:
        from rich.console import Console

        from surehand.evaluation.tables import Cell, Column, Table
        from surehand.sim_envs.scenes.object_set import read_objects
        from surehand.sim_envs.tasks.stock import poses_of, target_poses

        objects = read_objects(self.folder)
        found = [(scan, poses_of(scan)[0].item, bool(target_poses(scan))) for scan in objects.scans]
        if self.json:
            listed = [
                {"mesh": str(scan.mesh), "names": scan.names, "size": item.extents, "mass": item.mass, "target": target}
                for scan, item, target in found
            ]
            print_json({"digest": objects.digest, "objects": listed})
            return 0
        rows: list[list[Cell]] = [
            [scan.folder.name, ", ".join(scan.names), *(100 * side for side in item.extents), item.mass, target]
            for scan, item, target in found
        ]
        sides = (Column(f"{side}, cm", ".1f") for side in ("length", "width", "height"))
        columns: list[Column | str] = ["folder", "names", *sides, "kg", "target"]
        note = "Sizes are those of the likeliest resting pose. Objects that cannot be targets only add clutter."
        Console().print(Table("objects", f"Objects in {self.folder}", columns, rows, note).rich())
        return 0
