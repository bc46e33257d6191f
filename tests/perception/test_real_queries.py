"""The benchmark of everyday words on real frames: its labels, its reader and its scoring."""

import json

import numpy as np
import pytest
from pypcd4 import Encoding, MetaData, PointCloud
from tabletop import photographed, real_queries, standing

import surehand as sh
from surehand.instruction import Query, parse

ROWS = json.loads(real_queries.QUERIES.read_text())["queries"]


def test_the_halves_share_no_frame_and_every_query_is_understood():
    fit, held = ({row["frame"] for row in ROWS if row["half"] == half} for half in ("fit", "held"))
    assert fit and held and not fit & held
    assert all(parse(row["words"]) == (Query(row["words"]),) for row in ROWS)


def test_a_cloud_is_read_as_images_of_whole_objects(tmp_path):
    header = MetaData(
        fields=("label", "z", "rgba"), size=(4,) * 3, type=("U", "F", "U"), count=(1,) * 3, width=2, height=2, points=4
    )
    points = np.array([(0, np.nan, 0), (1, 1, 0), (30, 0.5, 0xFF102030), (31, 0.75, 0)], header.build_dtype())
    PointCloud(header, points).save(tmp_path / "frame.pcd", Encoding.BINARY)
    rgb, depth, _, truth = real_queries.read_frame(tmp_path / "frame.pcd")
    assert rgb[1, 0].tolist() == [0x10, 0x20, 0x30]
    assert depth.tolist() == [[0, 1], [0.5, 0.75]] and truth.tolist() == [[0, 0], [3, 3]]
    with pytest.raises(sh.InputError, match="mOSD/learn"):
        real_queries.load_queries(tmp_path, "fit")


@pytest.mark.parametrize(
    ("recognised", "answers", "expected"),
    [(1, (1,), "named"), (2, (1,), "wrong"), (1, (), "wrong"), (None, (1,), "missed"), (None, (), "rightly absent")],
)
def test_what_a_grounder_names_is_scored_against_the_answers(recognised, answers, expected):
    frame, truth = photographed([standing("box", (0.06, 0.08, 0.1), 0, y) for y in (-0.1, 0.1)])

    def grounder(frame, masks, words):
        return np.array([0.999 if np.mean(truth[mask] == recognised) > 0.5 else 0.001 for mask in masks])

    query = real_queries.RealQuery("made", frame.rgb, frame.depth, frame.K, truth, "box of tea", answers)
    assert real_queries.ask(query, grounder) == expected
