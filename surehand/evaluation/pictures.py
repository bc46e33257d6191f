"""Pictures of an assessment and of the arm."""

import cv2
import numpy as np

from surehand.controller.assessment import Assessment
from surehand.robot.poses import Array, transform
from surehand.sim_envs.sim_robot import SimRobot

ZOOM = 2
FILM_FRAMES = 40
TARGET_COLOR = (60, 255, 120)


def camera_view(assessment: Assessment) -> Array:
    """The last frame with each segment outlined, and the planned grasp drawn as a gripper."""
    view = assessment.view
    image = cv2.resize(view.frame.rgb, None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_CUBIC)
    labels = cv2.resize(view.labels.astype(np.float32), None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_NEAREST)
    for label in view.clouds:
        mask = cv2.morphologyEx((labels == label).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(image, outlines, -1, (255, 255, 255), 1, cv2.LINE_AA)
    if assessment.plan.T_base_grasp is not None:
        fork = np.array([[0, -4, 0], [0, -4, -4], [0, 0, -4], [0, 0, -8], [0, 0, -4], [0, 4, -4], [0, 4, 0]]) / 100
        pixels = (view.frame.project(transform(assessment.plan.T_base_grasp, fork))[0] * ZOOM).clip(-1e4, 1e4)
        for color, thickness in (((0, 0, 0), 6), (TARGET_COLOR, 3)):
            cv2.polylines(image, [pixels.astype(np.int32)], False, color, thickness, cv2.LINE_AA)
    return image


def map_views(assessment: Assessment) -> dict[str, Array]:
    """Each map in colour over a dim copy of the last frame."""
    dim = 0.45 * cv2.cvtColor(assessment.view.frame.rgb, cv2.COLOR_RGB2GRAY)[..., None]
    pictures = {}
    for name, values in assessment.images().items():
        palette = cv2.COLORMAP_VIRIDIS if name == "affordance" else cv2.COLORMAP_INFERNO
        colors = cv2.applyColorMap((50 + 195 * values).astype(np.uint8), palette)[..., ::-1]
        cover = np.minimum(1, 4 * values)[..., None]
        pictures[name] = (cover * colors + (1 - cover) * dim).astype(np.uint8)
    return pictures


def film(
    robot: SimRobot, captions: list[tuple[float, str]], most: int = FILM_FRAMES
) -> tuple[list[Array], list[float]]:
    """The episode from across the table, and how long each image shows. `captions` are (from this time, text)."""
    times, images = [], []
    for time, image in robot.film(most):
        text = next((text for start, text in reversed(captions) if start <= time), "")
        caption(image, f"{time:4.1f} s  {text}")
        times.append(time)
        images.append(image)
    return images, [*np.maximum(np.diff(times), 0.02), 1.5]


def caption(image: Array, text: str) -> None:
    """Write a line of text in a band along the top of the image."""
    image[:22] = 30
    cv2.putText(image, text, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
