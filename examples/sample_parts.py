"""Writes three sample parts for docs/tutorial.md, as CAD would export them: python sample_parts.py FOLDER"""

import sys
from pathlib import Path

import trimesh
from trimesh.creation import annulus, box, revolve

# Each part's mesh in millimetres, and its mass in kilograms.
PARTS = {
    "spacer": (annulus(r_min=12, r_max=24, height=30), 0.11),
    "stop_block": (box(bounds=[(0, 0, 0), (70, 34, 22)]) + box(bounds=[(0, 0, 22), (22, 34, 44)]), 0.18),
    "knob": (revolve([(0, 0), (26, 0), (26, 16), (12, 22), (12, 48), (0, 48)]), 0.06),
}


def write(folder: Path, mesh: trimesh.Trimesh, mass: float) -> None:
    folder.mkdir(parents=True)
    mesh.export(folder / "part.stl")
    (folder / "object.toml").write_text(f'unit = "mm"\nmass = {mass}\n')


if __name__ == "__main__":
    for name, (mesh, mass) in PARTS.items():
        write(Path(sys.argv[1]) / name, mesh, mass)
