"""Draws the README's animation from one run among scanned objects: python docs/picture.py FOLDER

FOLDER holds scans of the YCB Object and Model Set (Calli and others, CC BY 4.0), with those that `TABLE` names.
"""

import sys
import textwrap
from pathlib import Path

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

import surehand as sh
from surehand.controller.estimator.assessment import Assessment
from surehand.controller.results.trace import WEAK_FACTOR
from surehand.evaluation import pictures
from surehand.robot.poses import look_at
from surehand.sim_envs.scenes.object_set import read_objects
from surehand.sim_envs.sensors import to_bytes
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tape import Tape

INSTRUCTION, SEED = "put the strawberry in the bin", 1_900_000
# Each scan's position in metres, yaw in radians and mass in kilograms. The pitcher hides the strawberry from home.
TABLE = {
    "strawberry": ((0.61, 0.02), 0.0, 0.018),
    "pitcher base": ((0.45, 0.0), 2.4, 0.178),
    "mustard bottle": ((0.5, -0.2), 2.4, 0.603),
    "tomato soup can": ((0.64, -0.2), 0.5, 0.349),
    "banana": ((0.55, 0.22), 1.0, 0.066),
    "baseball": ((0.39, 0.22), 0.0, 0.138),
}
WIDTH, HEIGHT, TOP, BOTTOM = 420, 315, 34, 74  # pixels: each of the two views, and the bands above and below them
OUTSIDE = look_at((1.28, 0.42, 0.66), (0.42, -0.12, 0.2))
FOCAL_LENGTH = 440  # pixels
FRAME_SECONDS = 0.12  # robot time between two frames
FRAME_MS, DECISION_MS, END_MS = 80, 2000, 3000
DARK, LIGHT, GREY = (24, 26, 30), (240, 240, 240), (90, 94, 100)
AMBER, GREEN, MAGENTA = (255, 170, 40), (70, 220, 120), (255, 40, 200)
FONT = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 15)


def scene_of(folder: Path) -> sh.Scene:
    scans = {scan.names[0]: scan for scan in read_objects(folder).scans}
    objects = [
        sh.SceneObject(name=name, names=[name], mesh=scans[name].mesh, position=position, yaw=yaw, mass=mass)
        for name, (position, yaw, mass) in TABLE.items()
    ]
    return sh.Scene(instruction=INSTRUCTION, objects=objects, lighting={"ambient": 0.6, "direction": (0.4, 0.4, 0.9)})


def outside_view(robot: SimRobot, snapshot: object) -> Image.Image:
    """Render at twice the size and reduce, since the simulator's camera does not smooth edges."""
    K = np.array([[2 * FOCAL_LENGTH, 0, WIDTH], [0, 2 * FOCAL_LENGTH, HEIGHT], [0, 0, 1.0]])
    return Image.fromarray(to_bytes(robot._world.render(OUTSIDE, K, (2 * HEIGHT, 2 * WIDTH), snapshot).rgb)).reduce(2)


def is_searching(seen: Assessment) -> bool:
    return seen.factors["found"] < WEAK_FACTOR


def belief_view(seen: Assessment) -> Image.Image:
    """The last frame with its segments and any planned grasp. During the search, hiding places are tinted."""
    image = cv2.resize(pictures.camera_view(seen), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    hiding = cv2.resize(seen.maps.images(seen.view)["occlusion"], (WIDTH, HEIGHT))[..., None]
    cover = 0.6 * np.minimum(1, 2 * hiding) * is_searching(seen)
    return Image.fromarray(((1 - cover) * image + cover * MAGENTA).astype(np.uint8))


def panel(result: sh.Result, seen: Assessment, words: str) -> Image.Image:
    """Everything but the outside view: the order, the belief, `p_int` against its threshold, and the call."""
    image = Image.new("RGB", (2 * WIDTH, TOP + HEIGHT + BOTTOM), DARK)
    image.paste(belief_view(seen), (WIDTH, TOP))
    draw, y, alpha = ImageDraw.Draw(image), TOP + HEIGHT + 20, result.thresholds.alpha
    draw.text((12, TOP / 2), f'"{result.instruction}"', LIGHT, FONT, "lm")
    legend = "what could hide the target" if is_searching(seen) else "the objects in it"
    draw.text((WIDTH + 12, TOP / 2), f"The robot's view, and {legend}", LIGHT, FONT, "lm")
    draw.text((12, y), f"p_int {seen.p_int:.2f}", LIGHT, FONT, "lm")
    left, length = 100, WIDTH - 120
    draw.rectangle((left, y - 7, left + length, y + 7), GREY)
    draw.rectangle((left, y - 7, left + length * seen.p_int, y + 7), GREEN if seen.p_int >= alpha else AMBER)
    draw.line((left + length * alpha, y - 11, left + length * alpha, y + 13), LIGHT, 2)
    draw.text((left + length * alpha, y + 26), f"acts from {alpha:g}", LIGHT, FONT, "mm")
    draw.multiline_text((WIDTH + 12, y - 10), textwrap.fill(words, 50), LIGHT, FONT)
    return image


def animate(robot: SimRobot, tape: Tape, result: sh.Result, path: Path) -> None:
    """Show every call of the run, with a pause at each decision."""
    frames, durations = [], []

    def show(background: Image.Image, time: float, milliseconds: int) -> None:
        frames.append(background.copy())
        frames[-1].paste(outside_view(robot, tape.at(result.clock[0] + time).snapshot), (0, TOP))
        durations.append(milliseconds)

    ends = [*(call.time for call in result.calls[1:]), result.robot_seconds]
    for call, end in zip(result.calls, ends, strict=True):
        words = f"{call.tool} to {call.contract.objective}" if call.contract else f"{call.tool}: {call.result.message}"
        background = panel(result, call.assessment, words)
        for number, time in enumerate(np.arange(call.time, end, FRAME_SECONDS)):
            show(background, time, FRAME_MS if number else DECISION_MS)
    ending = f"{result.outcome.capitalize()}: {result.message}"
    show(panel(result, result.calls[-1].assessment, ending), result.robot_seconds, END_MS)

    # With one palette and no dithering, a frame stores only the pixels that have changed.
    palette = Image.fromarray(np.vstack(frames[:: len(frames) // 8])).quantize(255, Image.Quantize.MAXCOVERAGE, 3)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=others, duration=durations, loop=0)


if __name__ == "__main__":
    robot = sh.sim(scene_of(Path(sys.argv[1])), SEED, noise=sh.SensorNoise(blur=0.6, chroma=0.01))
    tape = robot.tape()
    result = sh.Controller(robot, grounder="pretrained").run(robot.scene.instruction, lambda c: print(c.narrate()))
    print(result.narrate(), sh.score(robot, result), sep="\n")
    animate(robot, tape, result, Path(__file__).with_name("demo.gif"))
