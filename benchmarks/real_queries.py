"""Measures how often `surehand perceive` names the right object in real frames, when asked in everyday words.

    python benchmarks/real_queries.py --data FOLDER [--half held] [--grounder pretrained]

FOLDER is segmentation/mOSD/learn in a checkout of github.com/PointCloudLibrary/data. It holds Kinect frames of the
Object Segmentation Database by Andreas Richtsfeld et al. (TU Wien), as relabelled by Sergey Alexandrov (mOSD), under
the original data set's licence. The queries in real_queries.json are ours, and are model-labelled.

Fit and tune on the `fit` half only. The halves share no frame, but most objects appear in both.
"""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from pypcd4 import PointCloud

import surehand as sh
from surehand.evaluation.intervals import rate
from surehand.evaluation.perceive import query_of, survey
from surehand.perception.grounding.base import Grounder
from surehand.perception.grounding.loading import make_grounder
from surehand.robot.poses import Array

QUERIES, FORMAT = Path(__file__).with_suffix(".json"), 1
KINECT = np.array([[525.0, 0, 319.5], [0, 525.0, 239.5], [0, 0, 1]])  # the camera matrix of the data set's clouds
PARTS = 10  # mOSD labels the table 1 to 9, the parts of the first object 20 to 29, of the second 30 to 39, and so on

Half = Literal["fit", "held", "all"]
Verdict = Literal["named", "missed", "wrong", "rightly absent"]


@dataclass(frozen=True, eq=False)
class RealQuery:
    frame: str
    rgb: Array
    depth: Array
    """Depth (H, W) in metres, with 0 where there is no reading."""
    K: Array
    truth: Array
    """The true object number (H, W), with 0 for the table and where there is no reading."""
    words: str
    answers: tuple[int, ...]
    """The numbers of the objects that fit the words. It is empty if none fits."""


def load_queries(data: Path | str, half: Half = "held") -> list[RealQuery]:
    """Load one half of the queries. Queries about the same frame share its arrays."""
    stored = json.loads(QUERIES.read_text())
    if stored["version"] != FORMAT:
        raise sh.InputError(f"{QUERIES} has format {stored['version']}; this script reads {FORMAT}.")
    rows = [row for row in stored["queries"] if half in ("all", row["half"])]
    if not rows:
        raise sh.InputError(f"There is no half {half!r}. Choose fit, held or all.")
    frames = {name: read_frame(Path(data, f"{name}.pcd")) for name in dict.fromkeys(row["frame"] for row in rows)}
    return [RealQuery(row["frame"], *frames[row["frame"]], row["words"], tuple(row["answers"])) for row in rows]


def read_frame(path: Path) -> tuple[Array, Array, Array, Array]:
    """Return the colours, depths, camera matrix and object numbers of one mOSD point cloud."""
    if not path.is_file():
        raise sh.InputError(f"There is no {path}. Give the folder segmentation/mOSD/learn of PointCloudLibrary/data.")
    cloud = PointCloud.from_path(path)
    points = cloud.pc_data.reshape(cloud.metadata.height, cloud.metadata.width)
    rgb = np.stack([points["rgba"] >> shift for shift in (16, 8, 0)], axis=-1).astype(np.uint8)
    return rgb, np.nan_to_num(points["z"]), KINECT, (points["label"] // PARTS).astype(np.int32)


def verdict(query: RealQuery, chosen: Array | None) -> Verdict:
    """Judge the mask `chosen`. It is right if more than half of it lies on one of the query's answers."""
    if chosen is None:
        return "missed" if query.answers else "rightly absent"
    return "named" if any(np.mean(query.truth[chosen] == number) > 0.5 for number in query.answers) else "wrong"


def ask(query: RealQuery, grounder: Grounder) -> Verdict:
    seen = survey(query.rgb, query.depth, query.K, sh.load_profile(), query_of(query.words), grounder)
    return verdict(query, None if seen.target is None else seen.view.labels == seen.target.number)


def share(hits: Sequence[bool]) -> str:
    mean, low, high = astuple(rate(hits))
    return f"{sum(hits)} of {len(hits)}, {mean:.0%} [{100 * low:.0f}, {100 * high:.0f}]"


def main(data: Path, half: Half = "held", grounder: str = "pretrained") -> None:
    """Print each query's verdict, and then the rates of named and wrong answers with their 95% intervals."""
    queries, model = load_queries(data, half), make_grounder(grounder)
    verdicts = []
    for query in queries:
        verdicts.append(ask(query, model))
        print(f"{query.frame:9}{query.words:28}{'present' if query.answers else 'absent':9}{verdicts[-1]}", flush=True)
    present = [said for said, query in zip(verdicts, queries, strict=True) if query.answers]
    print(f"Present objects named: {share([said == 'named' for said in present])}")
    print(f"Queries answered wrongly: {share([said == 'wrong' for said in verdicts])}")


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except sh.InputError as error:
        raise SystemExit(str(error)) from None
