import numpy as np
import open_clip
import pytest
import torch

import surehand as sh
from surehand.controller.estimator import solvability
from surehand.controller.estimator.features import Evidence
from surehand.controller.estimator.head import Head
from surehand.files import WEIGHTS
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.tiny_clip import TinyClip
from surehand.training.clip import as_batch, train_clip
from surehand.training.fit import HIDING_FEATURES, fit, train_solvability
from surehand.training.labels import State

ROOM = dict.fromkeys((*HIDING_FEATURES, "weight_reading"), 0.0) | {"meant": 1.0}


def test_the_fit_recovers_known_probabilities(monkeypatch):
    monkeypatch.setattr("surehand.training.fit.STEPS", 200)
    rng, episodes = np.random.default_rng(0), []
    for x in rng.uniform(-3, 3, 3000):
        evidence = Evidence({"x": x, **ROOM}, {"x": x}, {}, True, True, None)
        passed = {"freshness": True, "path": True, "harmless": True, "grasp": rng.random() < 0.7}
        state = State(evidence, "this" if rng.random() < 1 / (1 + np.exp(-x)) else "nowhere", passed)
        episodes.append([State(evidence, state.where, passed, {"depth": 0.5}, 1), State(evidence, state.where)])
    model = fit(episodes)
    for x in (-2, 0, 1.5):
        assert model.where({"x": x, **ROOM})["this"] == pytest.approx(1 / (1 + np.exp(-x)), abs=0.05)
        assert model.chances({"x": x})["grasp"] == pytest.approx(0.7, abs=0.06)
    state = dict.fromkeys(model.gain.inputs, 0.7)
    assert model.gains(state, 0.5, [{"depth": 0.5}, {}]) == pytest.approx([0, 0], abs=0.02)  # that option told nothing


@pytest.mark.parametrize("name", solvability.HEADS)
def test_a_head_computes_what_the_torch_layers_of_its_file_do(name):
    head, nn = solvability.shipped().heads[name], torch.nn
    tensors = {key: torch.tensor(array) for key, array in head.weights.items()}
    sizes = len(head.inputs), len(head.outputs)
    correction = nn.Sequential(nn.Linear(sizes[0], 32), nn.SiLU(), nn.Linear(32, sizes[1]))
    layers = nn.ModuleDict({"linear": nn.Linear(*sizes), "correction": correction}).requires_grad_(False)
    assert not layers.load_state_dict(tensors, strict=False).missing_keys
    table = tensors["mean"] + 3 * tensors["scale"] * torch.randn(50, sizes[0], generator=torch.manual_seed(0))
    x = (table.clamp(tensors["low"], tensors["high"]) - tensors["mean"]) / tensors["scale"]
    expected = pytest.approx((layers["linear"](x) + correction(x)).numpy(), abs=1e-4)
    assert head.logits(table.numpy()) == expected
    assert Head(head.inputs, head.outputs, tensors).logits(table, torch).numpy() == expected  # as in a fit
    with pytest.raises(sh.InputError, match="lacks low"):
        Head.stored(head.inputs[1:], head.outputs, head.weights)


def test_the_solvability_recipe_runs_from_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("surehand.training.fit.STEPS", 50)  # how well a fit converges is tested above
    monkeypatch.setattr("surehand.training.fit.FIXED_CAMERA_TASKS", ["clear"])
    counts = train_solvability(tmp_path / "model.safetensors", ["occluded"], seeds=4, workers=1)
    assert counts["states"] >= counts["episodes"] == 4 + 1
    assert solvability.load(tmp_path / "model.safetensors").search.inputs == solvability.shipped().search.inputs


def test_the_clip_recipe_writes_a_folder_that_the_grounder_loads(tmp_path):
    assert train_clip(tmp_path, scenes=3, epochs=2, workers=1)["training_crops"] > 20
    frame = sh.sim("clear").capture()
    masks = np.zeros((1, 240, 320), bool)
    masks[0, 100:120, 100:120] = True
    kinds = ClipGrounder(tmp_path).vocabulary.kinds
    assert sum(ClipGrounder(tmp_path)(frame, masks, kind)[0] for kind in kinds) == pytest.approx(1)
    for folder in tmp_path, WEIGHTS / "clip":  # and computes what open_clip does from the same folder
        name, ours, words = f"local-dir:{folder}", TinyClip(folder), ClipGrounder(folder).vocabulary
        theirs = open_clip.create_model(name, require_pretrained=True).eval().requires_grad_(False)
        crops = np.stack([frame.rgb[row : row + 32, 140:172] for row in range(0, 200, 25)])
        tokens = open_clip.get_tokenizer(name)([*words.captions, *words.label_captions])
        logits = theirs.get_logits(as_batch(crops), tokens)[0].numpy()
        assert ours.encode(crops) @ ours.captions.T == pytest.approx(logits, abs=1e-3)
