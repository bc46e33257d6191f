"""Draws assessments, uncertainty maps and the simulated arm, for the reports and the MCP server."""

from collections.abc import Mapping

import cv2
import numpy as np

from surehand.controller.estimator.assessment import Assessment
from surehand.perception.analysis.maps import NAMES
from surehand.perception.view import View
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, transform
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.team.sim_team import SimTeam

ZOOM = 2  # how much the camera's view is enlarged
OBJECT_PICTURE_SIDE = 256  # pixels
MAX_FILM_FRAMES = 40
AGENT_IMAGE_WIDTH = 640  # pixels; an LLM's cost grows with the image's area
TARGET_COLOR, BLOCKED_COLOR = (60, 255, 120), (255, 160, 40)


def camera_view(assessment: Assessment) -> Array:
    """Return the last frame, with each segment outlined and the planned grasp drawn as a gripper."""
    view = assessment.view
    image = cv2.resize(view.frame.rgb, None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_CUBIC)
    labels = cv2.resize(view.labels.astype(np.float32), None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_NEAREST)
    for label in view.clouds:
        mask = cv2.morphologyEx((labels == label).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(image, outlines, -1, (255, 255, 255), 1, cv2.LINE_AA)
    if assessment.plan.T_base_grasp is not None:
        draw_grasp(image, view.frame, assessment.plan.T_base_grasp, TARGET_COLOR)
    return image


def enlarged(picture: Array) -> Array:
    """Enlarge a square picture of one object to a size that a person can judge."""
    return cv2.resize(picture, (OBJECT_PICTURE_SIDE, OBJECT_PICTURE_SIDE), interpolation=cv2.INTER_CUBIC)


def draw_grasp(image: Array, frame: Frame, T_base_grasp: Array, color: tuple[int, int, int]) -> None:
    """Draw a gripper on `image`, which shows `frame` at any scale."""
    fork = np.array([[0, -4, 0], [0, -4, -4], [0, 0, -4], [0, 0, -8], [0, 0, -4], [0, 4, -4], [0, 4, 0]]) / 100
    pixels = (frame.project(transform(T_base_grasp, fork))[0] * len(image) / len(frame.rgb)).clip(-1e4, 1e4)
    for shade, thickness in (((0, 0, 0), 6), (color, 3)):
        cv2.polylines(image, [pixels.astype(np.int32)], False, shade, thickness, cv2.LINE_AA)


def instances_view(view: View) -> Array:
    """Return the frame with each segment tinted, outlined and numbered."""
    image, scale = view.frame.rgb.copy(), max(0.4, view.labels.shape[1] / 1000)
    for label in view.clouds:
        mask = view.labels == label
        hue = np.array([[[label * 69 % 180, 220, 255]]], np.uint8)  # steps of the golden angle give distinct hues
        image[mask] = image[mask] // 2 + cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0] // 2
        outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(image, outlines, -1, (255, 255, 255), 1, cv2.LINE_AA)
    for label in view.clouds:
        x, y = cv2.minMaxLoc(cv2.distanceTransform(np.pad(view.labels == label, 1).view(np.uint8), cv2.DIST_L2, 3))[3]
        (width, height), _ = cv2.getTextSize(str(label), cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        cv2.circle(image, (x, y), round(18 * scale), (30, 30, 30), -1, cv2.LINE_AA)
        corner = (x - width // 2, y + height // 2)
        cv2.putText(image, str(label), corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA)
    return image


def map_views(assessment: Assessment) -> dict[str, Array]:
    return maps_over(assessment.view.frame.rgb, assessment.maps.images(assessment.view))


def maps_over(rgb: Array, maps: dict[str, Array]) -> dict[str, Array]:
    """Draw each map in colour over a dim, grey copy of the frame."""
    dim = 0.45 * cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    pictures = {}
    for name, values in maps.items():
        palette = cv2.COLORMAP_VIRIDIS if name == "affordance" else cv2.COLORMAP_INFERNO
        colors = cv2.applyColorMap((50 + 195 * values).astype(np.uint8), palette)[..., ::-1]
        cover = np.minimum(1, 4 * values)[..., None]
        pictures[name] = (cover * colors + (1 - cover) * dim).astype(np.uint8)
    return pictures


def agent_views(assessment: Assessment, marks: Mapping[int, Array]) -> dict[str, Array]:
    """Return two images for an LLM agent, keyed by their legends: the camera's view and a grid of the four maps.

    `marks` maps each object's id to the point in the base frame where the id is drawn.
    """
    frame, maps = assessment.view.frame, map_views(assessment)
    scale = AGENT_IMAGE_WIDTH / frame.rgb.shape[1]
    size = (AGENT_IMAGE_WIDTH, 2 * round(scale * len(frame.rgb) / 2))
    camera = cv2.resize(camera_view(assessment), size, interpolation=cv2.INTER_AREA)
    for number, point in marks.items():
        (pixel,), (depth,) = frame.project(point[None])
        if depth > 0:
            x, y = (scale * pixel).clip(-1e4, 1e4).astype(int).tolist()
            (width, height), _ = cv2.getTextSize(str(number), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)
            cv2.circle(camera, (x, y), 12, (30, 30, 30), -1, cv2.LINE_AA)
            corner = (x - width // 2, y + height // 2)
            cv2.putText(camera, str(number), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    tiles = []
    for name in NAMES:
        small = cv2.resize(maps[name], (size[0] // 2, size[1] // 2), interpolation=cv2.INTER_AREA)
        tiles.append(np.pad(small, ((22, 0), (0, 0), (0, 0))))
        caption(tiles[-1], name)
    return {
        "The last frame taken, which shows nothing that was moved since. Ids mark the objects, also hidden ones; any "
        "planned grasp is green.": camera,
        "Uncertainty on that frame, from none (grey) through purple to high (yellow). occlusion: unseen places that "
        "could hold the target. identity: objects that may or may not fit. depth: bad readings. grasp: no good grasp, "
        "or unseen room for the hand.": np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]),
    }


def film(
    robot: SimRobot | SimTeam, captions: list[tuple[float, str]], most: int = MAX_FILM_FRAMES, since: float = 0.0
) -> tuple[list[Array], list[float]]:
    """Return images of the episode from across the table, and the seconds for which each image shows.

    Each caption is a start time and a text. `most` limits the number of images. The episode began at `since` on the
    robot's clock, and the times count from then.
    """
    times, images = [], []
    for clock, image in robot.film(most, since):
        time = clock - since
        text = next((text for start, text in reversed(captions) if start <= time), "")
        caption(image, f"{time:4.1f} s  {text}")
        times.append(time)
        images.append(image)
    return images, [*np.maximum(np.diff(times), 0.02), 1.5]


def caption(image: Array, text: str) -> None:
    """Write a line of text in a band along the top of the image."""
    image[:22] = 30
    cv2.putText(image, text, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
