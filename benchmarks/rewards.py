"""Compares the warm start alone, RL on outcomes and RL with the OTC reward, each from several training seeds."""

import shutil
from pathlib import Path

import tyro
from resuming import claim

from surehand.cli.main import main as surehand
from surehand.cli.options import names
from surehand.evaluation.parallel import Pool
from surehand.evaluation.suite import Row, Suite
from surehand.evaluation.summary import Difference, grouped
from surehand.evaluation.tables import Cell, Column, Table
from surehand.sim_envs.tasks import TEST_SEEDS
from surehand.training.checkpoint import FOLDER, STATE, Checkpoint
from surehand.training.rewards import REWARDS
from surehand.training.schedule import FIRST_RL, STAGES


def main(
    out: Path, updates: int = 12, trainings: int = 3, seeds: int = 100, beside: str = "learned", ray: str | None = None
) -> None:
    """Run the comparison, resuming from `out`. `beside` names more gates to play, separated by commas."""
    claim(out, __file__, updates=updates)
    gates = {name: [name] for name in ("threshold", *names(beside))}
    for seed in range(trainings):
        train(warm := out / f"warm-{seed}", f"--updates 0 --seed {seed} --budget-minutes 600 --uncertified", ray)
        gates.setdefault("warm start", []).append(str(warm))
        for reward in REWARDS:
            if not Checkpoint(folder := out / f"{reward}-{seed}").exists():
                branch(warm, folder, reward, updates)
            train(folder, "", ray)
            gates.setdefault(reward, []).append(str(folder))
    every = [gate for own in gates.values() for gate in own]
    suite = Suite.checked(["all"], every, range(TEST_SEEDS, TEST_SEEDS + seeds), "mujoco", {})
    with Pool(ray=ray) as pool:
        played = grouped(suite.run(pool, suite.journal(out / "episodes.progress.jsonl", False)), "gate")
    rows = [
        [name, None if own == [name] else seed, *figures(played[gate], played["threshold"])]
        for name, own in gates.items()
        for seed, gate in enumerate(own)
    ]
    columns = [Column("success", ".1%"), Column("wrong", ".1%"), Column("extra calls", ".2f")]
    columns += [Column("fewer than threshold", ".1%"), Column("robot seconds", ".1f"), Column("productivity")]
    note = "Productivity is successes for each external call."
    table = Table("rewards", "Rewards", ["gate", "training seed", *columns], rows, note)
    table.write(out)
    print(table.markdown())


def train(folder: Path, flags: str, ray: str | None) -> None:
    if status := surehand(
        ["train", *flags.split(), "--resume", "--out", str(folder), *(["--ray", ray] if ray else [])]
    ):
        raise SystemExit(status)


def branch(warm: Path, folder: Path, reward: str, updates: int) -> None:
    """Copy a warm start into a run that is about to start RL. All rewards share the same warm start."""
    progress, state = Checkpoint(warm).load()
    progress.recipe = progress.recipe.model_copy(update={"reward": reward, "updates": updates})
    progress.stage = STAGES.index(FIRST_RL)
    shutil.copytree(warm / FOLDER, folder / FOLDER, ignore=shutil.ignore_patterns(STATE), dirs_exist_ok=True)
    Checkpoint(folder).save(progress, state)


def figures(episodes: list[Row], baseline: list[Row]) -> list[Cell]:
    def mean(key: str) -> float:
        return sum(episode[key] for episode in episodes) / len(episodes)

    means = [mean(key) for key in ("success", "wrong", "extra_calls")]
    saving = Difference.of(episodes, baseline).saving
    return [*means, saving, mean("robot_seconds"), mean("success") / mean("external_calls")]


if __name__ == "__main__":
    tyro.cli(main)
