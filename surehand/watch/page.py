"""`Page`: the scene and the panels that a live run and a replay share, and the thread that draws them."""

import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import viser

from surehand.robot.poses import transform
from surehand.robot.profile import Profile
from surehand.watch import reasons
from surehand.watch.arm_drawing import ArmDrawing, move
from surehand.watch.belief_drawing import LAYERS, BeliefDrawing
from surehand.watch.feed import Thought
from surehand.watch.motion import Motion
from surehand.watch.server import HOST, start_server, stop_server

FRAME_SECONDS = 0.04
PANEL_WIDTH, LAYERS_WIDTH = 370, 220  # pixels
HEADING_ORDER = -10  # a control with a lower order stands above the heading
PICTURE_WIDTH = 320  # pixels; a wider frame is subsampled
BACKGROUND, GRID_COLOR = (44, 50, 63), (74, 82, 99)
GRID_REACH = 1.5  # metres from the first arm, which makes the squares 10 cm wide
# Where the page's camera starts: its direction from the middle of the cell, and its distance in widths of the cell.
CAMERA_DIRECTION, CAMERA_DISTANCE, CAMERA_FOV = np.array([0.66, -0.55, 0.5]), 1.65, np.radians(40)
TEAM_DIRECTION = np.array([0.1, -0.9, 0.75])  # from the side and higher, since an arm may face the first
CAMERA_HEIGHT = 0.2  # metres above the table at which it looks


@dataclass(eq=False)
class _Arm:
    body: ArmDrawing
    belief: BeliefDrawing
    text: viser.GuiHtmlHandle
    picture: viser.GuiImageHandle
    shown: tuple[Thought, set[str]] | None = None


class Page:
    """Add controls to `gui`, then the arms, and then `start`. From then on, only the drawing thread may `show`."""

    def __init__(self, port: int | None) -> None:
        self._server = server = start_server(port)
        self.url, self.gui = f"http://{HOST}:{server.get_port()}", server.gui
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self.gui.set_panel_label("Surehand")
        self.gui.main_panel.dock_right()
        self.gui.main_panel.set_width(PANEL_WIDTH)
        _set_stage(server.scene)
        self._heading = self.gui.add_html("", order=HEADING_ORDER)
        side = self.gui.add_panel()
        self._side = side.add_tab("Layers")
        with self._side:
            self._layers = {name: self.gui.add_checkbox(name.capitalize(), True) for name in LAYERS}
            self.gui.add_html(reasons.legend())
        side.dock_left()
        side.set_width(LAYERS_WIDTH)
        self._arms: dict[str, _Arm] = {}
        self._corners = np.empty((0, 3))
        self._closed, self._thread = threading.Event(), threading.Thread()

    @property
    def is_open(self) -> bool:
        """Whether a browser is connected."""
        return bool(self._server.get_clients())

    def add_arm(self, name: str, profile: Profile) -> None:
        scene, root = self._server.scene, f"/arm{len(self._arms)}"
        T_table_base = np.eye(4) if profile.base is None else profile.base.T_table_base
        move(scene.add_frame(root, show_axes=False), T_table_base)
        with self._side:
            picture = self.gui.add_image(np.zeros((1, 1, 3), np.uint8), label=f"Last frame {name and 'of '}{name}")
            picture.visible = False
        drawings = ArmDrawing(scene, root, profile), BeliefDrawing(scene, root, profile, name, len(self._arms))
        self._arms[name] = _Arm(*drawings, self.gui.add_html(""), picture)
        boxes = [profile.workspace, *profile.containers.values()]
        corners = np.array([(0, 0, 0), *(box.low for box in boxes), *(box.high for box in boxes)])
        self._corners = np.concatenate([self._corners, transform(T_table_base, corners)])

    def belief_of(self, name: str) -> BeliefDrawing:
        return self._arms[name].belief

    def start(self, draw: Callable[[], None]) -> None:
        """Call `draw` again and again on a thread of its own, whenever a browser is connected."""
        low, high, camera = self._corners.min(axis=0), self._corners.max(axis=0), self._server.initial_camera
        middle = np.append((low + high)[:2] / 2, CAMERA_HEIGHT)
        camera.look_at, camera.fov = middle, CAMERA_FOV
        direction = TEAM_DIRECTION if len(self._arms) > 1 else CAMERA_DIRECTION
        camera.position = middle + CAMERA_DISTANCE * np.linalg.norm(high - low) * direction
        self._thread = threading.Thread(target=self._keep_drawing, args=(draw,), daemon=True)
        self._thread.start()

    def show_heading(self, instruction: str, status: str, alarm: str = "") -> None:
        self._heading.content = reasons.heading(instruction, status, alarm)

    def show(self, name: str, thought: Thought, motion: Motion, time: float) -> None:
        arm, layers = self._arms[name], {name for name, box in self._layers.items() if box.value}
        arm.body.show(motion, time)
        if arm.shown != (thought, layers):
            arm.shown, arm.text.content = (thought, layers), reasons.reasons(name, thought)
            arm.belief.show(thought, layers)
            arm.picture.visible = bool(thought.views)
            for view in thought.views[-1:]:
                step = max(1, view.frame.rgb.shape[1] // PICTURE_WIDTH)
                arm.picture.image = view.frame.rgb[::step, ::step]

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()
        stop_server(self._server)

    def _keep_drawing(self, draw: Callable[[], None]) -> None:
        failed = False
        while not self._closed.wait(FRAME_SECONDS):
            try:
                if self.is_open:
                    with self._server.atomic():
                        draw()
            except Exception:  # the next thought may be drawn, and the stop button must stay in any case
                if not failed:
                    traceback.print_exc()
                failed = True


def _set_stage(scene: viser.SceneApi) -> None:
    """Plain lights and lines, which a computer without a GPU can draw too."""
    scene.set_background_image(np.full((2, 2, 3), BACKGROUND, np.uint8), "png")
    scene.configure_environment_map(None)
    scene.configure_default_lights(enabled=False, cast_shadow=False)
    scene.add_light_ambient("/ambient", intensity=0.9)
    scene.add_light_directional("/sun", intensity=2.0, position=(1.0, -0.6, 2.0))
    lines = np.array(
        [[(at, -GRID_REACH, -0.005), (at, GRID_REACH, -0.005)] for at in np.linspace(-1, 1, 31) * GRID_REACH]
    )
    scene.add_line_segments("/grid", np.concatenate([lines, lines[..., [1, 0, 2]]]), GRID_COLOR, thickness=0.002)
