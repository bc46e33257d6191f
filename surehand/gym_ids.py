"""Registers the Gymnasium ids. Nothing heavy is imported until an environment is made."""

import gymnasium

TASK_NAMES = (
    "clear",
    "occluded",
    "absent",
    "lookalike",
    "cramped",
    "covered",
    "weigh",
    "glass",
    "slippery",
    "moved",
    "ambiguous",
    "mixed",
    "wild",
    "kit",
    "stack",
    "spatial",
    "clear-all",
    "tote",
    "shift",
)


def register() -> None:
    for task in TASK_NAMES:
        if (name := f"Surehand/{task.title().replace('-', '')}-v0") not in gymnasium.registry:
            gymnasium.register(name, "surehand.sim_envs.gym_env:SurehandEnv", kwargs={"task": task})
