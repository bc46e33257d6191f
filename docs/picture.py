"""Draws the README's picture from the demo episode: python docs/picture.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import surehand as sh
from surehand.evaluation import pictures

SIZE = (400, 300)


def titled(image: np.ndarray, title: str) -> np.ndarray:
    image = cv2.resize(image, SIZE, interpolation=cv2.INTER_AREA)
    pictures.caption(image, title)
    return image


if __name__ == "__main__":
    robot = sh.sim("occluded", seed=0)
    result = sh.Controller(robot).run(robot.scene.instruction)
    first, pick = result.calls[0], next(call for call in result.calls if call.tool == "PickUp")
    lifted = min(robot.film(60), key=lambda shot: abs(shot[0] - result.calls[-1].time))[1]
    panels = [
        titled(pictures.camera_view(first.assessment), f'"{result.instruction}"'),
        titled(
            pictures.map_views(first.assessment)["occlusion"], f"Where it could hide. p_int {first.p_int:.2f}: look"
        ),
        titled(pictures.camera_view(pick.assessment), f"Found, with a clear grasp. p_int {pick.p_int:.2f}: commit"),
        titled(lifted, f"Extra calls: {result.extra_calls}"),
    ]
    Image.fromarray(np.hstack(panels)).save(Path(__file__).with_name("demo.jpg"), quality=88)
