"""`tote`: 6 to 12 objects are dropped in a pile into a tote, and one of them is wanted, wherever it has come to lie.

The target is drawn evenly from the pile, whatever its place. A scan is never the target if its name fits another scan
there, or if the gripper could not hold it in any pose.
"""

import numpy as np

from surehand.robot.poses import GRAVITY, lengths, unit
from surehand.robot.profile import Bin, Vec3, load_profile
from surehand.sim_envs.mujoco.drop import drop
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Lighting, Scene, SceneObject
from surehand.sim_envs.scenes.shapes import COLORS
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.layout import PICKABLE_KINDS, SIZE_RANGES, TABLE_COLORS
from surehand.sim_envs.tasks.stock import answers_to, poses_of, words_for
from surehand.sim_envs.tasks.surface import surface_of

# The inside measures 30 x 20 x 10 cm. The tote stands off centre, which leaves table on which to set things aside.
TOTE = Bin(low=(0.40, -0.24, 0.0), high=(0.60, 0.06, 0.10), wall=0.005)
MIN_OBJECTS, MAX_OBJECTS = 6, 12
MAX_DROPS = 10  # attempts to get a pile that stays in the tote and holds a possible target
# Metres (one sigma) by which the drop points scatter. With less, the gently dropped objects build towers, not piles.
SCATTER_RANGE = (0.05, 0.1)
FRICTION_RANGE = (0.6, 1.0)
CONTACT_POINTS = 400  # points on a scan among which a pair for the fingers is sought
MAX_FILL = 0.8  # the share of the tote's volume that the bounding boxes of the scans may have together


def tote(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    workspace, count = load_profile().workspace, int(rng.integers(MIN_OBJECTS, MAX_OBJECTS + 1))
    for _ in range(MAX_DROPS):
        items, words = (plain_shapes(rng, count), None) if objects is None else _scans(rng, count, objects)
        words = {item.name: item.words for item in items} if words is None else words
        middle = TOTE.center[:2] + rng.uniform(-0.25, 0.25, 2) * TOTE.size[:2]
        spots = rng.normal(middle, rng.uniform(*SCATTER_RANGE), (len(items), 2))
        if len(items) < MIN_OBJECTS or len(pile := drop(items, spots, workspace, rng, TOTE)) < MIN_OBJECTS:
            continue
        for target in (pile[index] for index in rng.permutation(len(pile))):
            if target.name in words:
                return Scene(
                    instruction=f"put the {words[target.name]} in the bin",
                    objects=tuple(pile),
                    answer=target.name,
                    lighting=_light(rng),
                    places=(("tote", TOTE),),
                )
    raise NoTable


def plain_shapes(rng: np.random.Generator, count: int) -> list[SceneObject]:
    """Return plain shapes that differ in colour or kind."""
    sorts, items = [(color, kind) for color in COLORS for kind in PICKABLE_KINDS], []
    for color, kind in (sorts[index] for index in rng.choice(len(sorts), count, replace=False)):
        across, heights = SIZE_RANGES[kind]
        x, y, z = rng.uniform(*across), rng.uniform(*across), rng.uniform(*heights)
        rgb: Vec3 = tuple(np.clip(COLORS[color] + rng.uniform(-0.05, 0.05, 3), 0.02, 1).tolist())
        size, friction = (x, y if kind == "box" else x, x if kind == "ball" else z), rng.uniform(*FRICTION_RANGE)
        items.append(
            SceneObject(name=f"{color}_{kind}", kind=kind, color=rgb, size=size, position=(0, 0), friction=friction)
        )
    return items


def _scans(rng: np.random.Generator, count: int, objects: ObjectSet) -> tuple[list[SceneObject], dict[str, str]]:
    """Return scans that fit into the tote together, and the words for each that may be the target."""
    fitting = [scan for scan in objects.scans if np.linalg.norm(poses_of(scan)[0].item.own_size) < TOTE.size[:2].min()]
    if not fitting:
        raise NoTable
    drawn = [fitting[index] for index in np.resize(rng.permutation(len(fitting)), count)]
    volumes = np.cumsum([np.prod(poses_of(scan)[0].item.own_size) for scan in drawn])
    items, words = [], {}
    drawn = drawn[: volumes.searchsorted(MAX_FILL * TOTE.size.prod())]
    for number, scan in enumerate(drawn, 1):
        item, said = poses_of(scan)[0].item, words_for(scan)
        fields = {"name": f"{item.name}_{number}", "orientation": None, "friction": rng.uniform(*FRICTION_RANGE)}
        items.append(item.model_copy(update=fields))
        if said and sum(answers_to(other, said) for other in drawn) == 1 and _can_be_held(items[-1]):
            words[items[-1].name] = said
    return items, words


def _can_be_held(item: SceneObject) -> bool:
    """Whether the fingers can bear a scan's weight, and span two points of it at which friction would hold."""
    gripper, surface = load_profile().gripper, surface_of(item)
    points, normals = surface.points[:CONTACT_POINTS], surface.normals[:CONTACT_POINTS]
    chords = points - points[:, None]
    square = np.abs(np.einsum("abk,ak->ab", unit(chords), normals)) > np.cos(np.arctan(item.friction))
    spanned = (square & square.T & (lengths(chords) < gripper.max_width)).any()
    return bool(spanned) and 2 * item.friction * gripper.max_force > item.kilograms * GRAVITY


def _light(rng: np.random.Generator) -> Lighting:
    u = rng.uniform
    return Lighting(
        direction=(u(-1, 1), u(-1, 1), u(0.5, 1.5)),
        ambient=u(0.35, 0.6),
        diffuse=u(0.35, 0.65),
        tint=tuple(u(0.88, 1.0, 3)),
        table=TABLE_COLORS[rng.integers(len(TABLE_COLORS))],
    )
