"""`surehand perceive`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surehand.cli.output import narration, print_json
from surehand.errors import InputError
from surehand.files import prepare_folder
from surehand.plugins import own_part


@dataclass(kw_only=True)
class Perceive:
    """Find the table, the objects and their grasps in one RGB-D frame, with no robot."""

    rgb: Path
    """The colour image."""
    depth: Path
    """The depth image, aligned to the colour image: a 16-bit PNG, a TIFF or a .npy file."""
    camera: Path
    """The colour camera's calibration: a file from ROS, OpenCV, RealSense, an OAK, Zivid or BOP."""
    out: Path
    """A folder for instances.png, uncertainty.png, the maps, result.json and report.html."""
    query: str | None = None
    """The object to look for, such as "the red can"."""
    depth_scale: float | None = None
    """Metres per unit of the depth file: 0.001 for millimetres, 1 for metres (else from --camera, or inferred)."""
    rectified: bool = False
    """ROS has rectified the images, so use the camera file's P in place of its K and distortion."""
    profile: str = "panda"
    """The robot profile whose gripper the grasps must fit."""
    grounder: str | None = None
    """pretrained, an OpenCLIP name or folder, or module:name (default: embedded, if that model can judge the query)."""
    taught: Path | None = None
    """A folder of parts that `surehand teach` wrote."""
    segmenter: str | None = None
    """Your own segmenter, as module:name."""
    grasps: str | None = None
    """Your own grasp proposals, as module:name."""
    overwrite: bool = False
    """Replace earlier results in --out."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        with narration(self.json):
            result = self._perceive()
        if self.json:
            print_json(result)
        return 0

    def _perceive(self) -> dict[str, Any]:
        from surehand.evaluation import survey_report
        from surehand.evaluation.perceive import query_of, survey
        from surehand.perception.grounding.loading import make_grounder
        from surehand.robot.alignment import check_alignment
        from surehand.robot.colour_order import MAYBE_SWAPPED, looks_swapped
        from surehand.robot.formats.camera_file import read_camera_file
        from surehand.robot.formats.image_files import read_depth, read_rgb
        from surehand.robot.profile import load_profile

        rgb = read_rgb(self.rgb)
        camera = read_camera_file(self.camera, self.rectified, self.rgb.stem, (rgb.shape[1], rgb.shape[0]))
        depth, scale, depth_notes = read_depth(self.depth, self.depth_scale, camera.depth_units)
        lens, profile = camera.lens, load_profile(self.profile)
        undistorted = lens.undistort(rgb, depth)
        segmenter = None if self.segmenter is None else own_part("segmenter", self.segmenter, ("frame",))
        grasps = None if self.grasps is None else own_part("grasps", self.grasps, ("points", "gripper"))
        chosen = self.grounder is not None or self.taught is not None
        grounder = make_grounder(self.grounder, self.taught) if chosen else None
        query = None if self.query is None else query_of(self.query)
        written = {(self.out / name).resolve() for name in survey_report.FILES}
        if overwritten := [path for path in (self.rgb, self.depth, self.camera) if path.resolve() in written]:
            raise InputError(f"A result would replace the input {overwritten[0]}. Choose another --out.")

        seen = survey(*undistorted, profile, query, grounder, segmenter, grasps)
        alignment = check_alignment(rgb, depth)
        doubts = [alignment.problem if alignment else "", MAYBE_SWAPPED if looks_swapped(rgb) else ""]
        seen = replace(seen, notes=(*camera.notes, *depth_notes, *filter(None, doubts), *seen.notes))
        prepare_folder(self.out, survey_report.FILES, self.overwrite)  # only now, so that bad input leaves no folder
        inputs: dict[str, Any] = {name: str(getattr(self, name)) for name in ("rgb", "depth", "camera")}
        inputs |= {name: getattr(self, name) for name in ("rectified", "profile", "grounder", "segmenter", "grasps")}
        inputs |= {"taught": self.taught and str(self.taught)}
        is_stated = self.depth_scale is not None or any(scale in unit.scales for unit in camera.depth_units)
        inputs |= {"depth_scale": scale, "depth_scale_inferred": not is_stated}
        result = survey_report.write_survey(self.out, seen, lens, inputs)

        unit = {0.001: "millimetres", 1.0: "metres"}.get(scale, f"units of {scale:g} m")
        print(f"Depth read as {unit}. The camera is {result['table']['camera_height_m']:.2f} m above the table.")
        print(survey_report.headline(result))
        for item in result["objects"]:
            print(_line(item))
        for warning in result["warnings"]:
            print(f"Warning: {warning}")
        print(f"Report: {self.out / 'report.html'}")
        return result


def _line(item: dict[str, Any]) -> str:
    size = " x ".join(f"{1000 * side:3.0f}" for side in item["size_m"])
    match = "" if item["match"] is None else f"match {item['match']:.2f}  novelty {item['novelty']:.2f}  "
    grasp = "no grasp fits" if not item["grasps"] else "clear grasp" if item["grasps"][0]["clear"] else "grasps blocked"
    return f"{item['id']:4d}  {size} mm  {match}{grasp}" + (f", under {item['under']}" if item["under"] else "")
