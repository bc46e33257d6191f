"""Folders of scanned objects: reading one, listing it, and downloading YCB's from a local server."""

import functools
import http.server
import io
import json
import pickle
import shutil
import tarfile
import threading

import cv2
import numpy as np
import pytest
from scans import box, kitchen, write_mesh

import surehand as sh
from surehand.cli.main import main
from surehand.sim_envs.scenes import ycb
from surehand.sim_envs.scenes.object_set import name_from_folder, read_objects
from surehand.sim_envs.tasks.stock import poses_of


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("006_mustard_bottle", "mustard bottle"),
        ("065-b_cups", "cups"),
        ("b_cups", "cups"),
        ("Tea-Box", "tea box"),
        ("t_shirt", "t shirt"),
        ("9_volt_battery", "9 volt battery"),
        ("001_2", "001 2"),
    ],
)
def test_a_folder_names_its_object(folder, name):
    assert name_from_folder(folder) == name


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("google_16k/textured.obj", ["google_16k/nontextured.ply", "poisson/textured.obj", "clouds/merged_cloud.ply"]),
        ("meshes/model.obj", ["meshes/model_collision_0.obj", "meshes/._model.obj"]),
        ("Part.GLB", ["part.stl"]),
    ],
)
def test_of_several_meshes_the_one_to_look_at_is_taken(wanted, others, tmp_path):
    for name in (wanted, *others):
        (tmp_path / "thing" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "thing" / name).write_text("larger" if name == wanted else "")
    assert read_objects(tmp_path).scans[0].mesh == tmp_path / "thing" / wanted


def test_the_file_gives_names_mass_and_unit_and_otherwise_the_volume_gives_the_mass(tmp_path):
    write_mesh(tmp_path / "a/part.stl", box(100, 50, 40))
    write_mesh(tmp_path / "b/part.stl", box(100, 50, 40))
    text = 'Names = ["Tea  Box", "box"]\r\nmass = 0.2\r\nunit = "Millimetres"\r\n'
    (tmp_path / "a/Object.TOML").write_text(text, encoding="utf-8-sig")
    (tmp_path / "b/object.toml").write_text('names = "brick"\nunit = "cm"\nscale = 0.1')
    given, derived = (poses_of(scan)[0].item for scan in read_objects(tmp_path).scans)
    assert (given.names, given.mass, derived.names) == (("tea box", "box"), 0.2, ("brick",))
    assert given.extents == pytest.approx((0.1, 0.05, 0.04)) == derived.extents
    assert derived.mass == pytest.approx(0.12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "Upgrade"),
        ("mas = 0.1", "Did you mean 'mass'"),
        ("mass = -1", "out of range"),
        ("mass = 349", "grams"),
        ('unit = "feet"', "Valid units"),
        ('unit = "mm"', "Give its unit"),
        ("scale = 0", "scale"),
        ('names = ["-"]', "no word"),
        ('mesh = "gone.obj"', "no file"),
    ],
)
def test_a_bad_description_names_its_cause(text, message, tmp_path, capsys):
    (kitchen(tmp_path) / "tray/object.toml").write_text(text)
    assert main(["objects", "list", str(tmp_path)]) == 2
    assert message in (said := capsys.readouterr().err) and "tray" in said


def test_a_folder_that_is_no_set_is_refused(tmp_path):
    for folder, message in ((tmp_path / "gone", "objects get ycb"), (tmp_path, "holds no folders"), (3, "path of")):
        with pytest.raises(sh.InputError, match=message):
            sh.sim(objects=folder)
    (tmp_path / "notes").mkdir()
    with pytest.raises(sh.InputError, match="notes holds no mesh"):
        sh.sim(objects=tmp_path)


def test_the_digest_follows_the_content_and_not_the_place(tmp_path):
    first = read_objects(kitchen(tmp_path / "here"))
    copy = shutil.copytree(first.folder, tmp_path / "there")
    assert pickle.loads(pickle.dumps(first)) == first and read_objects(copy).digest == first.digest
    digests = {first.digest}
    for name, text in (("object.toml", "mass = 0.1"), ("object.toml", 'names = "lid"'), ("textures/a.png", "new")):
        (copy / "tray" / name).parent.mkdir(exist_ok=True)
        (copy / "tray" / name).write_text(text)
        digests.add(read_objects(copy).digest)
    assert len(digests) == 4


def test_files_that_changed_after_the_set_was_read_are_refused(tmp_path):
    objects = read_objects(kitchen(tmp_path))
    write_mesh(tmp_path / "tray/tray.ply", box(0.05, 0.05, 0.05).subdivide())
    with pytest.raises(sh.InputError, match="same folder at the same path"):
        sh.sim(objects=objects)


def test_the_list_says_which_objects_can_be_targets(tmp_path, capsys):
    assert main(["objects", "list", str(kitchen(tmp_path)), "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["objects"]
    assert {each["names"][0]: each["target"] for each in listed} == {"soup can": True, "tea box": True, "tray": False}


def archive(name, without="", extra=()):
    """As YCB packs a scan."""
    obj = "mtllib textured.mtl\nusemtl material_0\n" + box(0.06, 0.05, 0.04).export(file_type="obj")
    files = {
        "textured.obj": obj.encode(),
        "textured.mtl": b"newmtl material_0\nmap_Kd texture_map.png\n",
        "texture_map.png": cv2.imencode(".png", np.full((4, 4, 3), 90, np.uint8))[1].tobytes(),
        "nontextured.stl": b"unused",
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for path, content in [*((f"{name}/google_16k/{f}", c) for f, c in files.items() if f != without), *extra]:
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A server on this machine with the layout of YCB's: the command's words, its files, and what it was asked for."""
    files, asked = tmp_path / "site/data/google", []
    files.mkdir(parents=True)
    for name in ycb.CATALOGUE:
        (files / f"{name}_google_16k.tgz").write_bytes(archive(name))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def copyfile(self, source, output):
            asked.append(self.path)
            content = source.read()
            output.write(content[:20] if content.startswith(b"cut") else content)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        yield ["objects", "get", "YCB", "--out", str(tmp_path / "ycb"), "--url", url], files, asked
        server.shutdown()


def test_the_download_is_a_set_that_the_tasks_can_use(site, tmp_path):
    words, files, _ = site
    stray = [("../stray.txt", b"x"), (str(tmp_path / "stray.txt"), b"x")]
    (files / "011_banana_google_16k.tgz").write_bytes(archive("011_banana", extra=stray))
    assert main(words) == 0
    assert not list(tmp_path.rglob("stray.txt"))
    scans = {scan.folder.name: scan for scan in read_objects(tmp_path / "ycb").scans}
    assert {name: (scan.mass, scan.names) for name, scan in scans.items()} == ycb.CATALOGUE
    assert "CC BY 4.0" in (tmp_path / "ycb/011_banana/object.toml").read_text()
    asked_for = sh.sim(objects=tmp_path / "ycb").scene.instruction
    assert asked_for in [f"put the {names[0]} in the bin" for _, names in ycb.CATALOGUE.values()]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "404"),
        (b"<html>Sign in</html>", "not a .tgz"),
        (b"cut" * 100, "broke off"),
        (archive("x")[:-150], "damaged"),
        (archive("x", without="texture_map.png"), "lacks texture_map.png"),
    ],
    ids=["missing", "page", "cut", "truncated", "incomplete"],
)
def test_a_failed_download_leaves_whole_objects_and_goes_on_later(site, content, message, tmp_path, capsys):
    (words, files, asked), names = site, list(ycb.CATALOGUE)
    third = files / f"{names[2]}_google_16k.tgz"
    third.unlink() if content is None else third.write_bytes(content)
    assert main(words) == 1 and message in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "ycb").iterdir()) == names[:2]
    third.write_bytes(archive(names[2]))
    asked.clear()
    assert main(words) == 0 and len(asked) == len(names) - 2


def test_the_download_replaces_nothing_of_the_users(site, tmp_path, capsys):
    own = write_mesh(tmp_path / "ycb" / next(iter(ycb.CATALOGUE)) / "mine.stl", box(0.1, 0.1, 0.1))
    assert main(site[0]) == 2 and "in the way" in capsys.readouterr().err and own.exists()
