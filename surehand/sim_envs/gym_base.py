"""What all Gymnasium environments share. The agent is the gate, and steps the same episode as `Controller.run`."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from surehand.controller.controller import Controller, carry_trust, episode_of
from surehand.controller.episode import Episode
from surehand.errors import InputError, pick
from surehand.perception.analysis.maps import NAMES
from surehand.robot.poses import Array
from surehand.robot.profile import DEFAULT_PROFILE, Profile, load_profile
from surehand.sim_envs.action_spaces import Actions
from surehand.sim_envs.factory import ENGINES, sim
from surehand.sim_envs.scenes.object_set import ObjectSet, for_objects, read_objects
from surehand.sim_envs.scoring import score
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import CALIBRATION_SEEDS, Task
from surehand.sim_envs.truth import Verdict

MAX_DEPTH = 10.0  # metres; raw depth is clipped to this


class EpisodeEnv(gym.Env[Any, Any], ABC):
    """Runs a scene's orders. A subclass defines the observation, the actions and the reward."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 1}  # type: ignore[misc]

    def __init__(
        self,
        task: str | Task = "mixed",
        engine: str = "mujoco",
        raw: bool = False,
        render_mode: str | None = None,
        profile: str | Path | Profile = DEFAULT_PROFILE,
        objects: str | Path | ObjectSet | None = None,
        **controller: Any,
    ) -> None:
        """`controller` holds arguments for `Controller`, such as `budget`, `alpha_final`, `tools` and `without`.

        With `objects`, a folder of scans, the grounder is "pretrained" unless another is given. A scene with several
        orders is one episode of the environment, and has `memory` unless that is set to False.
        """
        self.task, self.engine, self.raw = task, pick("engine", engine, ENGINES), raw
        self.render_mode = render_mode and pick("render mode", render_mode, self.metadata["render_modes"])
        self.profile = profile if isinstance(profile, Profile) else load_profile(profile)
        self.objects = None if objects is None else read_objects(objects)
        self._settings = controller if objects is None else for_objects(controller)
        self._episode: Episode | None = None
        self._controller: Controller | None = None
        self._finished: list[dict[str, Any]] = []  # how each order so far ended
        self._scene_seed = 0
        self.action_space, self.observation_space = self._spaces()
        if raw:
            camera = self.profile.main_camera
            image = (camera.height, camera.width)
            features = self.observation_space
            self.observation_space = gym.spaces.Dict(
                **(dict(features) if isinstance(features, gym.spaces.Dict) else {"state": features}),
                rgb=gym.spaces.Box(0, 255, (*image, 3), np.uint8),
                depth=gym.spaces.Box(0, MAX_DEPTH, image, np.float32),
                maps=gym.spaces.Box(0, 1, (len(NAMES), *image), np.float32),
            )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        A seed gives the scene of `surehand run --seed`; without a seed, a training seed is drawn.
        """
        super().reset(seed=seed)
        self._scene_seed = int(self.np_random.integers(CALIBRATION_SEEDS)) if seed is None else seed
        robot = sim(self.task, self._scene_seed, engine=self.engine, profile=self.profile, objects=self.objects)
        settings: dict[str, Any] = {"gate": "threshold", "memory": bool(robot.scene.orders), **self._settings}
        self._controller, self._finished = Controller(robot, **settings), []
        self._begin(robot.scene.instruction)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode, reward, refused = self._running, 0.0, False
        if episode.result is not None and not self._robot.scene.orders:
            return self._observation(), 0.0, True, False, self._info()
        if episode.result is None:
            reward, refused = self._act(action)
        while (result := self._running.result) is not None:
            verdict = score(self._robot, result)
            reward += self._outcome_reward(verdict)
            ending: dict[str, Any] = {"outcome": result.outcome, "is_success": verdict.success, "wrong": verdict.wrong}
            ending |= {"judged": verdict.judged, "extra_calls": result.extra_calls}
            self._finished.append(ending | {"robot_seconds": result.robot_seconds})
            if (instruction := self._robot.next_order()) is None:
                return self._observation(), reward, True, False, self._last_info() | {"refused": refused}
            self._begin(instruction)
        return self._observation(), reward, False, False, self._info() | {"refused": refused}

    @abstractmethod
    def action_masks(self) -> Array:
        """Return a boolean mask of the actions that are allowed now."""

    def render(self) -> Any:
        """Return an RGB image of the robot from across the table."""
        return next(self._robot.film(1))[1] if self.render_mode else None

    def get_state(self) -> Any:
        """Return an opaque copy of the world, the belief and the random state.

        It can be restored any number of times.
        """
        return copy.deepcopy((self._running, self._controller, self._finished, self._scene_seed, self.np_random))

    def set_state(self, state: Any) -> Any:
        """Restore a state from `get_state`, and return its observation."""
        self._episode, self._controller, self._finished, self._scene_seed, self.np_random = copy.deepcopy(state)
        return self._observation()

    @abstractmethod
    def _spaces(self) -> tuple[Actions, gym.Space[Any]]:
        """Return the action space, and the space of `_features`."""

    @abstractmethod
    def _features(self) -> Any:
        """Return the observation, without any images."""

    @abstractmethod
    def _act(self, action: Any) -> tuple[float, bool]:
        """Step the episode. Return the reward for the effort, and whether the action was masked."""

    @abstractmethod
    def _outcome_reward(self, verdict: Verdict) -> float:
        """Return the reward for the end of an order."""

    @property
    def _running(self) -> Episode:
        if self._episode is None:
            raise InputError("Call reset() first.")
        return self._episode

    @property
    def _robot(self) -> SimRobot:
        robot = self._running.robot
        assert isinstance(robot, SimRobot)
        return robot

    def _begin(self, instruction: str) -> None:
        assert self._controller is not None
        if self._finished and self._running.result is not None:
            carry_trust(self._controller, self._running.result)
        self._episode = episode_of(self._controller, instruction)
        self._episode.start()

    def _observation(self) -> Any:
        state, assessment = self._features(), self._running.assessment
        if not self.raw:
            return state
        profile = self._robot.profile
        view = next(  # the observation space has the main camera's size
            view
            for view in reversed(self._running.belief.views)
            if profile.fixed_camera_at(view.frame.T_base_camera) in (None, profile.main_camera)
        )
        images = replace(assessment, view=view).images()
        rgb, depth = view.at_camera_size(view.frame.rgb), view.at_camera_size(view.frame.depth)
        maps = np.clip([images[name] for name in NAMES], 0, 1)
        features = state if isinstance(state, dict) else {"state": state}
        return {**features, "rgb": rgb.copy(), "depth": np.minimum(depth, MAX_DEPTH), "maps": maps}

    def _info(self) -> dict[str, Any]:
        """The counts cover all of the scene's orders so far."""
        ledger, ended = self._running.ledger, self._running.result is not None
        earlier = self._finished[:-1] if ended else self._finished
        info = {
            "action_mask": self.action_masks(),
            "seed": self._scene_seed,
            "extra_calls": ledger.extra_calls + sum(order["extra_calls"] for order in earlier),
            "robot_seconds": ledger.seconds + sum(order["robot_seconds"] for order in earlier),
        }
        if earlier or self._robot.scene.orders:
            info |= {"order": len(earlier) + 1, "successes": sum(order["is_success"] for order in self._finished)}
        return info

    def _last_info(self) -> dict[str, Any]:
        every = {key: all(order[key] for order in self._finished) for key in ("is_success", "judged")}
        wrong = any(order["wrong"] for order in self._finished)
        return self._info() | every | {"outcome": self._finished[-1]["outcome"], "wrong": wrong}
