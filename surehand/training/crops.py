"""Training pictures for the embedded CLIP: segmenter crops of noisy simulated frames, captioned from ground truth."""

from collections.abc import Iterator

import numpy as np

from surehand.perception.grounding.base import CROP_SIDE, crop
from surehand.perception.grounding.vocabulary import Vocabulary
from surehand.perception.view import View, observe
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, invert, look_at, transform, yawed
from surehand.robot.values import Box
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject, color_name
from surehand.sim_envs.scenes.shapes import COLORS, MUG_WALL, TRAINED_KINDS
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import Task
from surehand.sim_envs.tasks.layout import Layout
from surehand.sim_envs.tasks.tote import plain_shapes, tote
from surehand.sim_envs.tasks.wild import wild
from surehand.training.varied import SIZES

VOCABULARY = Vocabulary(tuple(COLORS), TRAINED_KINDS)
MIN_LABEL_PIXELS = 6  # a label that covers fewer pixels counts as not visible
# How often a scene tries to include a lidded object and a row of boxes. These are the hardest objects to name, because
# their tops or sides are hidden.
LID_CHANCE, ROW_CHANCE = 0.8, 0.5
VIEWS_PER_SCENE = 4  # views of each scene; the first is from the home pose
DISTANT_VIEW_CHANCE = 0.12  # how often a view is taken from as far away as a fixed camera stands


def crowded(rng: np.random.Generator) -> Scene:
    layout = Layout(rng, SIZES)
    layout.count = int(rng.integers(7, 13))
    layout.add_props(wall=0.6, shelf=0.5)
    layout.labelled = 0.5
    if rng.random() < 0.5:
        layout.add_cover()
    if rng.random() < ROW_CHANCE:
        _add_row(layout)
    if rng.random() < LID_CHANCE:
        bases = (layout.add_ordinary() for _ in range(2))
        if (base := next((b for b in bases if b is not None and layout.can_carry(b)), None)) is not None:
            layout.add_lid(base)
    layout.fill()
    return layout.scene()


def arranged(rng: np.random.Generator) -> Scene:
    """Objects as orders leave them: on boxes, in wide mugs, and beside thin upright boards."""
    u, objects = rng.uniform, []
    spots = [(x, y) for x in (0.4, 0.58) for y in (-0.18, 0.0, 0.18)]
    for number, (item, spot) in enumerate(zip(plain_shapes(rng, len(spots)), spots, strict=True)):
        x, y, width = spot[0] + u(-0.02, 0.02), spot[1] + u(-0.02, 0.02), u(0.09, 0.13)
        kind, size, height, aside = (
            ("box", (u(0.06, 0.13), u(0.06, 0.13), top := u(0.025, 0.08)), top, 0.0),
            ("mug", (width, width, u(0.05, 0.09)), MUG_WALL, 0.0),
            ("box", (u(0.012, 0.04), u(0.1, 0.15), u(0.1, 0.2)), 0.0, 0.1),
        )[rng.integers(3)]
        color = COLORS[rng.choice(list(COLORS))]
        objects.append(SceneObject(name=str(number), kind=kind, color=color, size=size, position=(x, y), yaw=u(-3, 3)))
        if rng.random() < 0.6:
            objects.append(item.model_copy(update={"position": (x + aside, y), "height": height, "yaw": u(-3, 3)}))
    return Scene(
        instruction="put the red can in the bin", objects=tuple(objects), lighting=Layout(rng).scene().lighting
    )


def _add_row(layout: Layout) -> None:
    """Add long, low boxes side by side, so that little except their tops is visible."""
    u = layout.rng.uniform
    edge, yaw, length, height = layout.anywhere(), u(-np.pi, np.pi), u(0.07, 0.12), u(0.035, 0.065)
    across = np.array([-np.sin(yaw), np.cos(yaw)])
    for width in u(0.028, 0.062, layout.rng.integers(2, 4)):
        size = (length - u(0, 0.015), width, height - u(0, 0.012))
        layout.add_fixed("box", size=size, position=tuple(edge + width / 2 * across), yaw=yaw)
        edge = edge + (width + u(0.002, 0.008)) * across


def task_of(seed: int) -> Task:
    """Return the task that a seed stands for in the fine-tuning on heaps."""
    mix = (tote, wild, tote, crowded, tote, wild, tote, crowded, tote, arranged)
    return mix[seed % len(mix)]


def is_pile(seed: int) -> bool:
    return task_of(seed) in (tote, wild)


def views_of(robot: SimRobot, seed: int) -> Iterator[tuple[View, Array]]:
    """Yield `VIEWS_PER_SCENE` views of the scene, each with an image of the true object index at every pixel."""
    arm, rng = arm_for(robot.profile), np.random.default_rng(seed)
    container = robot.profile.containers.get("tote")
    for T_base_camera in (
        arm.camera_pose(robot.profile.home),
        *(_random_view(rng, container) for _ in range(VIEWS_PER_SCENE - 1)),
    ):
        frame, shown = robot.photograph(T_base_camera)
        yield observe(frame, arm), shown


def crops_of_scene(seed: int, heaps: bool = False) -> tuple[Array, Array]:
    """Return crops (N, CROP_SIDE, CROP_SIDE, 3), and each crop's object caption and label caption as indices (N, 2).

    With `heaps`, most scenes are piles, in which objects are toppled and partly hidden.
    """
    robot, captions = sim(task_of(seed) if heaps else crowded, seed), VOCABULARY.captions
    pictures, classes = [], []
    for view, shown in views_of(robot, seed):
        for number in view.clouds:
            mask = view.labels == number
            index = np.bincount(shown[mask] + 1).argmax() - 1
            if index >= 0:
                pictures.append(crop(view.frame, mask))
                placed = robot.scene.placed()[index]
                classes.append((captions.index(placed.item.words), _label_shown(placed, view.surface.points[mask])))
    return np.array(pictures, np.uint8).reshape(-1, CROP_SIDE, CROP_SIDE, 3), np.array(classes, np.int64).reshape(-1, 2)


def _label_shown(placed: Placed, points: Array) -> int:
    """Return the index of the visible label's caption. The index after the last colour means "no label"."""
    label = placed.item.label
    if label is None or placed.item.on_label(transform(invert(placed.T_base_object), points)).sum() < MIN_LABEL_PIXELS:
        return len(VOCABULARY.colors)
    return VOCABULARY.colors.index(color_name(label.color))


def _random_view(rng: np.random.Generator, container: Box | None) -> Array:
    """Return a camera pose. Only steep views see into a `container`."""
    target = np.array([rng.uniform(0.42, 0.58), rng.uniform(-0.15, 0.15), 0.03])
    if container is not None:
        target = container.center + rng.uniform(-0.25, 0.25, 3) * container.size
    azimuth, elevation = rng.uniform(-np.pi, np.pi), np.radians(rng.uniform(45 if container else 25, 85))
    direction = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    eye = target + rng.uniform(*((0.6, 1.0) if rng.random() < DISTANT_VIEW_CHANCE else (0.3, 0.55))) * direction
    # Keep the camera outside the robot and the props.
    eye[0], eye[2] = max(eye[0], 0.33 if abs(eye[1]) < 0.2 else 0.2), max(eye[2], 0.24)
    return look_at(eye, target) @ yawed((0, 0, 0), rng.uniform(-np.pi, np.pi))
