"""`surehand teach`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

import tyro

from surehand.cli.output import narration, print_json
from surehand.errors import InputError, pick


@dataclass
class Teach:
    """Teach the robot a part by name, from a few photographs or from its mesh."""

    name: Annotated[str, tyro.conf.Positional]
    """The name that instructions will use for the part, such as "hinge bracket"."""
    _: KW_ONLY
    out: Path
    """The folder of taught parts to add this part to. Give that folder to --taught."""
    images: Path | None = None
    """A folder of photographs, each of the part alone. Show every side that can face up."""
    mesh: Path | None = None
    """The part's scan or CAD file: OBJ, GLB, STL or PLY."""
    unit: str | None = None
    """The mesh file's unit: m, cm, mm or in (m if not given)."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        from surehand.perception.grounding.taught_files import save_part
        from surehand.training.parts import UNITS, from_mesh, from_photos

        if self.mesh is not None and self.images is None:
            part = from_mesh(self.name, self.mesh, UNITS[pick("unit", self.unit or "m", UNITS)])
        elif self.images is not None and self.mesh is None and self.unit is None:
            part = from_photos(self.name, self.images)
        else:
            raise InputError("Give either --images DIR, or --mesh FILE with any --unit.")
        lesson = save_part(part, self.out)
        with narration(self.json):
            views = "1 view" if len(part.pictures) == 1 else f"{len(part.pictures)} views"
            print(f'Taught "{part.name}" from {views}. Check that each shows the part: {lesson}')
            print(f'Use it with: --taught {self.out} --instruction "put the {part.name} in the bin"')
        if self.json:
            print_json({"name": part.name, "source": part.source, "views": len(part.pictures), "lesson": str(lesson)})
        return 0
