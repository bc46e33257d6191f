"""What RL and its reward are worth: the warm start alone, outcome-only RL and OTC, each from several training seeds."""

from pathlib import Path

import tyro

from surehand.cli.main import main as surehand
from surehand.evaluation.parallel import Pool
from surehand.evaluation.suite import Row, Suite
from surehand.evaluation.summary import Difference, grouped
from surehand.evaluation.tables import Cell, Column, Table
from surehand.sim_envs.tasks import TEST_SEEDS


def main(out: Path, updates: int = 12, trainings: int = 3, seeds: int = 100, ray: str | None = None) -> None:
    """It resumes from what `out` holds. The gates are uncertified, and all play at the default alpha_final."""
    recipes = {"warm start": ("otc", 0), "outcome": ("outcome", updates), "otc": ("otc", updates)}
    gates = {"threshold": ["threshold"]}
    for name, (reward, count) in recipes.items():
        gates[name] = [str(out / f"{name.split()[0]}-{seed}") for seed in range(trainings)]
        for seed, folder in enumerate(gates[name]):
            words = (
                f"train --reward {reward} --updates {count} --seed {seed} --budget-minutes 600 --uncertified --resume"
            )
            if status := surehand([*words.split(), "--out", folder, *(["--ray", ray] if ray else [])]):
                raise SystemExit(status)
    every = [gate for own in gates.values() for gate in own]
    suite = Suite.checked(["all"], every, range(TEST_SEEDS, TEST_SEEDS + seeds), "mujoco", {})
    with Pool(ray=ray) as pool:
        played = grouped(suite.run(pool, suite.journal(out / "episodes.progress.jsonl", False)), "gate")
    rows = [
        [name, None if name == "threshold" else seed, *figures(played[gate], played["threshold"])]
        for name, own in gates.items()
        for seed, gate in enumerate(own)
    ]
    columns = [Column("success", ".1%"), Column("wrong", ".1%"), Column("extra calls", ".2f")]
    columns += [Column("fewer than threshold", ".1%"), Column("robot seconds", ".1f"), Column("productivity")]
    note = "Productivity is successes for each external call."
    table = Table("rewards", "Rewards", ["gate", "training seed", *columns], rows, note)
    table.write(out)
    print(table.markdown())


def figures(episodes: list[Row], baseline: list[Row]) -> list[Cell]:
    def mean(key: str) -> float:
        return sum(episode[key] for episode in episodes) / len(episodes)

    means = [mean(key) for key in ("success", "wrong", "extra_calls")]
    saving = Difference.of(episodes, baseline).saving
    return [*means, saving, mean("robot_seconds"), mean("success") / mean("external_calls")]


if __name__ == "__main__":
    tyro.cli(main)
