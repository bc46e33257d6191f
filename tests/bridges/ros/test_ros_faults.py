"""Every fault and every phase, though not every pair: benchmarks/bridge.py has those."""

import pytest
from ros_faults import FAULTS, PHASES, trial

COVER = {
    "killed": "carry",
    "hung": "look",
    "silence": "grasp",
    "delayed frames": "start",
    "frozen frames": "look",
    "rejected goals": "release",
    "aborted goals": "approach",
    "shuffled joints": "start",
    "mislabelled joints": "look",
    "NaN joints": "start",
    "NaN force": "approach",
    "NaN depth": "verify",
}
assert set(COVER) == set(FAULTS) and set(COVER.values()) == set(PHASES)


@pytest.mark.parametrize(("fault", "phase"), [*COVER.items(), ("silence", "start")])
def test_a_fault_ends_the_episode_safely_and_says_why(fault, phase, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert trial(fault, phase).broken == ""
