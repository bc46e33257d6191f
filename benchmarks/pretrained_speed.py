"""Times a frame with `pretrained`, beside plain float32 OpenCLIP on one crop of each object in that frame.

    python benchmarks/pretrained_speed.py [--real FOLDER] [--objects FOLDER]

--real is a folder as for real_frames.py, and --objects a folder of scans, which are photographed at 640x480. Surehand's
time covers all its work on a frame, and the peer's only the model. Times are processor times on one thread.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import tyro
from PIL import Image
from real_frames import labelled
from speed import profile_at

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.evaluation.perceive import query_of, survey
from surehand.perception.grounding.checkpoints import load_checkpoint
from surehand.perception.grounding.cutout import on_table
from surehand.perception.grounding.open_vocabulary import PRETRAINED
from surehand.perception.view import View
from surehand.sim_envs.tasks import TEST_SEEDS

WORDS = "coffee mug"


class Timed(NamedTuple):
    kind: str
    seconds: float
    view: View


def real_frames(folder: Path, grounder: sh.OpenClipGrounder) -> Iterator[Timed]:
    for number, sample in enumerate([next(labelled(folder)), *labelled(folder)]):
        rgb = sample.rgb if number else sample.rgb // 2  # the first frame only warms up
        seen = survey(rgb, sample.depth, sample.K, sh.load_profile(), query_of(WORDS), grounder)
        if number:
            yield Timed("Real frames", sum(seen.seconds.values()), seen.view)


def episodes(objects: Path, grounder: sh.OpenClipGrounder, first: int, seeds: int) -> Iterator[Timed]:
    """Yield each frame that an episode adds to its belief, with the time from that frame to the assessment."""
    for seed in range(first - 1, first + seeds):  # the first scene only warms up
        task, arrived = ("clear", "occluded")[seed % 2], []
        robot = sh.sim(task, seed, profile=profile_at(640, 480), objects=objects)
        robot.capture = lambda take=robot.capture, log=arrived: (take(), log.append(time.process_time()))[0]
        episode = episode_of(sh.Controller(robot, grounder=grounder, without=["Ask"]), robot.scene.instruction)
        episode.start()
        kind = "First views of scans"
        while episode.result is None:
            if kind and seed >= first:
                yield Timed(kind, time.process_time() - arrived[-1], episode.belief.views[-1])
            episode.advance()
            looked = episode.ledger.calls and episode.ledger.calls[-1].result.status == "seen"
            kind = "Later views of scans" if looked else ""


def main(real: Path | None = None, objects: Path | None = None, first: int = TEST_SEEDS, seeds: int = 8) -> None:
    grounder, plain, rows = sh.OpenClipGrounder(), load_checkpoint(PRETRAINED), {}
    sources = [real and real_frames(real, grounder), objects and episodes(objects, grounder, first, seeds)]
    for kind, seconds, view in (each for source in sources for each in source or ()):
        crops = [plain.preprocess(Image.fromarray(on_table(view.frame, mask))) for mask in view.masks]
        start = time.process_time()
        if crops:
            with torch.inference_mode():
                plain.model.encode_image(torch.stack(crops))
        rows.setdefault(kind, []).append((len(crops), seconds, time.process_time() - start))
    print(f"Surehand runs the model in {grounder.encoder.arithmetic.name} on the {grounder.encoder.arithmetic.device}.")
    print("| | Frames | Objects in each | Surehand, s | Plain OpenCLIP, s | Ratio |")
    for kind, each in rows.items():
        count, own, peer = np.mean(each, axis=0)
        print(f"| {kind} | {len(each)} | {count:.1f} | {own:.2f} | {peer:.2f} | {peer / own:.1f} |")


if __name__ == "__main__":
    tyro.cli(main)
