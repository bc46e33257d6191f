"""Small sets of objects that tests write, and a grounder that needs no model."""

import numpy as np
import trimesh

RED, GREEN, BLUE = (200, 25, 20), (30, 150, 45), (25, 65, 210)
COLORS = {"soup can": RED, "tea box": GREEN, "tray": BLUE}


def write_mesh(path, mesh, color=RED):
    path.parent.mkdir(parents=True, exist_ok=True)
    mesh.visual.vertex_colors = (*color, 255)
    mesh.export(path)
    return path


def box(*extents):
    return trimesh.creation.box(extents)


def kitchen(folder):
    """Two things that the gripper can take, and one that is too wide and too flat."""
    write_mesh(folder / "005_soup_can/can.ply", trimesh.creation.cylinder(0.028, 0.06, sections=16), RED)
    write_mesh(folder / "b_tea-box/box.ply", box(0.1, 0.05, 0.04), GREEN)
    write_mesh(folder / "tray/tray.ply", box(0.13, 0.11, 0.008), BLUE)
    return folder


def by_color(frame, masks, words):
    """Knows the kitchen's things by their hues."""
    if words not in COLORS:
        return np.zeros(len(masks))
    wanted = np.array(COLORS[words]) / np.linalg.norm(COLORS[words])
    seen = [frame.rgb[mask].mean(axis=0) for mask in masks]
    return np.array([float(color @ wanted > 0.97 * np.linalg.norm(color)) for color in seen])
