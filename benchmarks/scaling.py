"""Measures how the time and memory of perception grow with ten times the objects, the views or the pixels."""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import time
import tracemalloc

import numpy as np
from speed import profile_at

import surehand as sh
from surehand.perception.analysis.viewpoints import viewpoints
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame

# The usual job's objects and views, and the factor by which each is increased.
OBJECTS, VIEWS, FACTOR = 6, 4, 10
USUAL, FINE = (320, 240), (1012, 759)  # image sizes
COLORS = ("green", "blue", "yellow", "orange", "purple", "white", "black")


def main() -> None:
    few, many, fine = photographed(OBJECTS), photographed(FACTOR * OBJECTS), photographed(OBJECTS, FINE)
    # The usual job takes every tenth view, at each of the ten offsets, so that both sizes use the same frames.
    jobs = {
        "usual": [few[start::FACTOR] for start in range(FACTOR)],
        "objects": [many[start::FACTOR] for start in range(FACTOR)],
        "views": [few],
        "pixels": [fine[start::FACTOR] for start in range(FACTOR)],
    }
    seconds(few)  # warm up: load the model and the compiled loops
    # The jobs take turns, so that a busy period of the machine affects them equally.
    times = np.min([[np.mean([seconds(frames) for frames in job]) for job in jobs.values()] for _ in range(3)], axis=0)
    peaks = [peak_bytes(job[0]) for job in jobs.values()]
    print(f"{OBJECTS} objects, {VIEWS} views: {1000 * times[0]:.0f} ms, {peaks[0] / 1e6:.1f} MB")
    for name, spent, peak in list(zip(jobs, times, peaks, strict=True))[1:]:
        print(f"{FACTOR} times the {name}: time {spent / times[0]:.1f} times, memory {peak / peaks[0]:.1f} times")


def seconds(frames: list[Frame]) -> float:
    """Return the CPU time to perceive and assess the frames."""
    controller = sh.Controller(profile_at(*frames[0].depth.shape[::-1]))
    start = time.process_time()
    controller.assess(frames, "the red can")
    return time.process_time() - start


def peak_bytes(frames: list[Frame]) -> int:
    """Return the peak memory of arrays and Python objects, excluding the frames themselves."""
    tracemalloc.start()
    seconds(frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def photographed(objects: int, size: tuple[int, int] = USUAL) -> list[Frame]:
    robot = sh.sim(crowd(objects), profile=profile_at(*size))
    return [robot.photograph(view.T_base_camera)[0] for view in viewpoints(arm_for(robot.profile))[: FACTOR * VIEWS]]


def crowd(count: int) -> sh.Scene:
    """Return a scene of small cans and boxes at random points of a 60-point grid. One can is red."""
    places = [(x, y) for x in np.linspace(0.36, 0.64, 6) for y in np.linspace(-0.24, 0.24, 10)]
    objects = (
        sh.SceneObject(
            name=f"thing{k}",
            kind=("can", "box")[k % 2],
            color=COLORS[k % len(COLORS)] if k else "red",
            position=place,
            size=(0.03, 0.03, 0.04),
        )
        for k, place in enumerate(np.random.default_rng(0).permutation(places)[:count].tolist())
    )
    return sh.Scene(instruction="put the red can in the bin", objects=tuple(objects))


if __name__ == "__main__":
    main()
