"""Places and fixed cameras in a profile."""

import json
import pickle

import numpy as np
import pytest
from helpers import PROFILE

import surehand as sh
from surehand.robot.formats.mount_file import FixedMount, NamedMount, write_mount
from surehand.robot.poses import look_at, yawed
from surehand.robot.profile import Profile

TRAY = "low = [0.25, 0.38, 0.0]\nhigh = [0.45, 0.58, 0.04]\n"
SHELF = "low = [0.5, 0.1, 0.1]\nhigh = [0.6, 0.2, 0.15]\n"
TOP = "[cameras.Top]\nposition = [1.0, 0.0, 0.7]\nlook_at = [0.5, 0.0, 0.0]\n"
T_TOP = look_at((1.0, 0.0, 0.7), (0.5, 0.0, 0.0))


def loaded(folder, text, base="panda", name="cell.toml"):
    (folder / name).write_text(f'extends = "{base}"\n{text}')
    return sh.load_profile(folder / name)


def test_places_and_cameras_merge_by_name_and_survive_a_record(tmp_path):
    loaded(tmp_path, f'[places."Kit  Tray"]\n{TRAY}[places.shelf]\n{SHELF}{TOP}', name="base.toml")
    own = '[places."kit tray"]\nwall = 0.005\n[cameras.top]\nquaternion = [1, 0, 0, 0]\nwidth = 320\n'
    profile = loaded(tmp_path, f"camera = false\n{own}", "base.toml")
    assert list(profile.containers) == ["bin", "kit tray", "shelf"]
    assert (profile.containers["kit tray"].wall, profile.containers["kit tray"].low) == (0.005, (0.25, 0.38, 0.0))
    top = profile.cameras["top"]
    assert (top.position, top.quaternion, top.height, top.focal_px) == ((1.0, 0.0, 0.7), (1, 0, 0, 0), 240, 230)
    assert profile.camera is None
    restored = Profile.model_validate(json.loads(json.dumps(profile.model_dump(mode="json"))))
    assert len({profile, restored, pickle.loads(pickle.dumps(profile))}) == 1
    assert loaded(tmp_path, 'places = false\n[cameras]\n"TOP" = false', "base.toml") == PROFILE
    assert not {"places", "cameras"} & PROFILE.model_dump().keys()


def test_a_raised_floor_and_a_cameras_housing_are_obstacles(tmp_path):
    profile = loaded(tmp_path, f"[places.shelf]\n{SHELF}{TOP}")
    assert np.allclose(profile.cameras["top"].T_base_camera, T_TOP)
    for point, blocked in (((0.55, 0.15, 0.095), True), ((0.55, 0.15, 0.105), False), ((1.01, 0.0, 0.71), True)):
        assert any(box.contains(np.array(point)) for box in profile.obstacles) == blocked


def test_a_fixed_cameras_file_may_name_any_frame_of_the_base(tmp_path):
    in_base = yawed((0, 0, 0), np.pi) @ T_TOP  # a UR's `base` is turned half a circle from its `base_link`
    write_mount(tmp_path / "top.calib", FixedMount(in_base, "base", "top_optical"))
    loaded(tmp_path, TOP, "ur5e", "base.toml")
    camera = loaded(tmp_path, '[cameras.top]\nhand_eye = "top.calib"\npreset = "d435"', "base.toml").cameras["top"]
    assert np.allclose(camera.T_base_camera, T_TOP, atol=1e-6)
    assert (camera.frame, camera.width) == ("top_optical", 1280)


def test_a_camera_that_faces_away_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="'up' sees neither the workspace nor a container"):
        loaded(tmp_path, "[cameras.up]\nposition = [0.5, 0, 1]\nquaternion = [0, 0, 0, 1]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'[places." Bin"]\n{TRAY}', 'cannot be called "bin"'),
        (f'[places."kit tray"]\n{TRAY}[places."Kit  tray"]\n{SHELF}', "differ only in case or spacing"),
        (f'[places."kit tray"]\n{TRAY}[places.kit-tray]\n{SHELF}', "needs another name"),
        (f'[places." "]\n{TRAY}', "a name is empty"),
        (f"[places]\n{TRAY}", "name in the header"),
        (f"[[places]]\n{TRAY}", "name in the header"),
        (f"[places.tray]\n{TRAY}[places.tote]\n{TRAY}", "'tray' and 'tote' overlap"),
        ("[places.tray]\nlow = [0.3, -0.5, 0]\nhigh = [0.4, -0.4, 0.1]", "'bin' and 'tray' overlap"),
        ("[places.tray]\nlow = [0.3, 0.4, -0.01]\nhigh = [0.4, 0.5, 0.1]", "'tray' is below the table"),
        ("[places.tray]\nlow = [0.3, 0.4, 0]", "places.tray.high: Field required"),
        ("camera = false", "has no camera"),
        (f"{TOP}camera = false", r"inside the table \[cameras.top\]"),
        (f"{TOP}quaternion = [1, 0, 0, 0]", "either look_at"),
        (f"{TOP}{TOP.lower()}", "twice, in different letter case"),
        (f"{TOP}focal = 300", "cameras.top.focal: unknown key"),
        (f"{TOP}preset = 435", "cameras.top.preset must be one name"),
        (f'{TOP}hand_eye = "wrist.calib"', "replaces position and look_at"),
        ("[cameras.a]\nposition = [1, 0, 1]\nlook_at = [1, 0, 1]", "not its own position"),
        ("[cameras.a]\nposition = [1000, 0, 700]\nlook_at = [500, 0, 0]", "within 5 m"),
        ("[cameras.a]\nposition = [1, 0, 1]\nquaternion = [0, 0, 0, 0]", "length 1"),
        ("[cameras.a]\nposition = [1, 0, -1]\nlook_at = [0, 0, 0]", "above the table"),
        ('[cameras.a]\nhand_eye = "wrist.calib"', "describes a camera on the wrist"),
        ('[cameras.a]\nhand_eye = "map.calib"', "'map', which is not fixed to this robot's base"),
    ],
)
def test_a_mistake_names_its_cause(tmp_path, text, message):
    write_mount(tmp_path / "wrist.calib", NamedMount(np.eye(4), "panda_hand", "optical"))
    write_mount(tmp_path / "map.calib", FixedMount(T_TOP, "map", "optical"))
    with pytest.raises(sh.InputError, match=message):
        loaded(tmp_path, text)
