"""The checkpoint here is a real one, trained in a moment, and unlike the embedded model in all its settings."""

import fractions
import json
import shutil
from dataclasses import replace
from functools import cache

import huggingface_hub
import numpy as np
import open_clip
import pytest
import torch
from helpers import ARM, PROFILE, played, scene, thing
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

import surehand as sh
from surehand.perception.grounding.captions import PROMPTS, contest
from surehand.perception.grounding.cutout import on_table
from surehand.perception.grounding.embedded import embedded_grounder
from surehand.perception.grounding.loading import make_grounder
from surehand.perception.view import observe

MODEL = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": 48, "patch_size": 16, "layers": 1, "width": 32, "head_width": 16},
    "text_cfg": {"context_length": 24, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 1},
}
PREPROCESS = {"mean": [0.2, 0.7, 0.4], "std": [0.1, 0.3, 0.2], "interpolation": "bilinear"}
WEIGHTS, CONFIG, WORDS = "open_clip_model.safetensors", "open_clip_config.json", "box of cornflakes"
THINGS = {
    WORDS: thing("target", "yellow box", (0.5, 0.12), size=(0.04, 0.05, 0.08)),
    "box of tea": thing("tea", "green box", (0.5, 0.0), size=(0.04, 0.05, 0.06)),
    "apple": thing("apple", "red ball", (0.5, -0.12)),
}
BREAKFAST = scene(*THINGS.values(), words=WORDS)


SHUFFLE = np.random.default_rng(0).permutation


@cache
def shot():
    """A frame, and a mask for each of `THINGS`."""
    view = observe(sh.sim(BREAKFAST).capture(), ARM)
    return view.frame, view.masks[np.argsort([-cloud.center[1] for cloud in view.clouds.values()])]


def logits_of(model, preprocess, names):
    images = torch.stack([preprocess(Image.fromarray(on_table(shot()[0], mask))) for mask in shot()[1]])
    tokens = open_clip.tokenize([prompt.format(name) for prompt in PROMPTS for name in names], 24)

    def logits():
        texts = model.encode_text(tokens, normalize=True).reshape(len(PROMPTS), len(names), -1).sum(dim=0)
        return model.logit_scale.exp() * model.encode_image(images, normalize=True) @ normalize(texts).T

    return logits


def names_in(words):
    """The names that fit, and then their rivals."""
    found = contest(words)
    return [[thing.name for thing in group] for group in (found.fitting, found.siblings + found.strangers)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.manual_seed(0)
    model, (fitting, rivals) = open_clip.CLIP(**MODEL, init_logit_scale=3.5), names_in(WORDS)
    captions = fitting + rivals
    logits = logits_of(model, open_clip.image_transform(48, is_train=False, **PREPROCESS), captions)
    truth = torch.tensor([captions.index(name) for name in THINGS])
    model.token_embedding.requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(), truth).backward()
        optimizer.step()
    path = tmp_path_factory.mktemp("breakfast")
    save_file(model.state_dict(), path / WEIGHTS)
    (path / CONFIG).write_text(json.dumps({"model_cfg": MODEL, "preprocess_cfg": PREPROCESS}))
    return path


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture(autouse=True)
def hub(folder, monkeypatch, tmp_path):
    """In place of the network: a hub with the repository lab/breakfast, which is also published as Breakfast:v1."""

    def download(repo_id, filename, **_):
        if (repo_id, filename) not in {("lab/breakfast", CONFIG), ("lab/breakfast", WEIGHTS), ("lab/bare", CONFIG)}:
            raise ConnectionError("no route to host")
        (snapshot := tmp_path / repo_id).mkdir(parents=True, exist_ok=True)
        return str(shutil.copy(folder / filename, snapshot))

    monkeypatch.setenv("SUREHAND_CACHE", str(folder.parent / "cache"))
    tag = {"hf_hub": "lab/breakfast/", **PREPROCESS}
    monkeypatch.setattr(open_clip.pretrained, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Breakfast", MODEL)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Breakfast", {"v1": tag, "quick": tag | {"quick_gelu": True}})


def test_it_agrees_with_open_clips_own_pipeline(folder):
    model, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    fitting, rivals = names_in("mug")
    expected = (
        logits_of(model.eval(), preprocess, fitting + rivals)().softmax(dim=1)[:, : len(fitting)].sum(dim=1).detach()
    )
    assert np.log(make_grounder(folder)(*shot(), "mug")) == pytest.approx(expected.log().numpy(), abs=1e-3)


def test_it_finds_the_thing_and_can_say_that_none_fits(folder):
    frame, masks = shot()
    grounder = make_grounder(str(folder))
    assert grounder(frame, masks, WORDS)[0] > 0.95
    assert grounder(frame, masks[1:], WORDS).max() < 0.05  # not even the other box
    assert grounder(frame, masks[:0], WORDS).shape == (0,)


def test_the_controller_delivers_by_open_words_and_claims_no_certificate(folder):
    assert played(BREAKFAST, grounder=folder, gate="never")[1].success
    assert "the model has changed" in played(scene(), grounder=folder)[0].certificate


def test_every_way_to_name_a_model_gives_the_same_model(folder, copy):
    torch.save(load_file(copy / WEIGHTS), copy / "open_clip_pytorch_model.bin")
    (copy / WEIGHTS).unlink()
    first = make_grounder(folder)
    for spec in ("hf-hub:lab/breakfast", "Breakfast:v1", f"local-dir:{copy}"):
        assert make_grounder(spec)(*shot(), "mug") == pytest.approx(first(*shot(), "mug"), rel=1e-4)
    assert make_grounder("Breakfast:v1") is make_grounder("Breakfast:v1")
    assert make_grounder("Breakfast:v1").digest == first.digest
    assert not np.allclose(np.log(make_grounder("Breakfast:quick")(*shot(), "mug")), np.log(first(*shot(), "mug")))
    assert make_grounder(f"Breakfast:{folder / WEIGHTS}").digest != first.digest  # a bare file has no preprocessing


def test_the_digest_follows_weights_and_rivals(folder, copy):
    before, state = make_grounder(copy).digest, load_file(folder / WEIGHTS)
    assert before == make_grounder(folder).digest != sh.OpenClipGrounder(folder, others=["box of tea"]).digest
    save_file(state | {"logit_scale": state["logit_scale"] + 1}, copy / WEIGHTS)
    assert make_grounder(copy).digest != before


def test_the_built_in_names():
    assert make_grounder(None) is make_grounder("embedded") is embedded_grounder()
    assert make_grounder(embedded_grounder().folder).digest == embedded_grounder().digest


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ViT-B-32", "random weights.*laion2b_s34b_b79k"),
        ("ViT-B-33:openai", "Did you mean ViT-B-32"),
        ("RN50:opnai", "Did you mean 'openai'"),
        ("hf-hub:lab/away", "Cannot download.*no route to host.*give that folder"),
        ("hf-hub:lab/bare", "Cannot download"),
        ("./nowhere", "not a folder"),
        ("nowhere:grounder", "no folder, module or OpenCLIP model"),
        ("helpers:PLAIN", r"function of \(frame, masks, words\)"),
        (" ", "empty"),
    ],
)
def test_a_bad_name_says_what_to_give(spec, message):
    with pytest.raises(sh.InputError, match=message):
        make_grounder(spec)


def pickled(folder):
    torch.save({"note": fractions.Fraction(1, 2)}, folder / "open_clip_pytorch_model.bin")
    (folder / WEIGHTS).unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / WEIGHTS).unlink(), "holds no weights"),
        (lambda f: (f / CONFIG).rename(f / "config.json"), "transformers checkpoint"),
        (lambda f: (f / CONFIG).write_text("{"), "not JSON"),
        (lambda f: (f / WEIGHTS).write_bytes((f / WEIGHTS).read_bytes()[:9999]), "file is whole"),
        (lambda f: save_file({"logit_scale": torch.ones(())}, f / WEIGHTS), "Missing key"),
        (lambda f: shutil.copy((f / WEIGHTS).rename(f / "a.safetensors"), f / "b.safetensors"), "2 weight files"),
        (pickled, "could run code"),
    ],
)
def test_a_bad_folder_is_never_loaded(damage, message, copy):
    damage(copy)
    with pytest.raises(sh.InputError, match=message):
        make_grounder(copy)


@pytest.mark.parametrize(("words", "message"), [("very " * 20 + "big box", "too long")])
def test_words_that_the_model_cannot_take_are_refused_before_anything_moves(words, message, folder):
    with pytest.raises(sh.InputError, match=message):
        sh.Controller(sh.sim(BREAKFAST), grounder=folder).run(words)


def test_a_phrase_meets_other_colours_and_kinds_but_never_itself():
    found = contest("red soup tin", others=["jam jar", "tin of soup"])
    fitting, rivals = ({thing.name for thing in group} for group in (found.fitting, found.siblings + found.strangers))
    assert fitting == {"soup tin", "can of soup"}
    assert {"can of fish", "jam jar", "apple"} <= rivals and not {"can of soup", "tin of soup"} & rivals
    assert found.colored[0] == "red soup tin" and "blue soup tin" in found.colored[1:]
    assert contest("red thing").fitting == () and contest("red thing").colored[0] == "red object"


def test_a_general_name_never_takes_the_share_of_a_specific_one_nor_the_reverse():
    assert "clamp" not in names_in("spring clamp")[1]
    assert {"box of tea", "box of cereal"} <= {*names_in("box")[0]}
    assert {"apple", "banana"} <= {*names_in("fruit")[0]}


@pytest.mark.parametrize(("words", "rival"), [("orange juice", "orange"), ("tomato soup can", "tomato")])
def test_a_word_before_the_noun_is_no_colour_and_no_kind(words, rival):
    assert rival in names_in(words)[1] and not contest(words).colored


def test_captions_are_encoded_once_even_across_processes(copy, monkeypatch):
    expected = sh.OpenClipGrounder(copy)(*shot(), "teapot")
    again = sh.OpenClipGrounder(copy)
    monkeypatch.setattr(again.encoder, "_encode_captions", None)
    assert again(*shot(), "teapot") == pytest.approx(expected)


def test_a_model_without_a_fitted_map_says_so(folder):
    assert any("no fitted identity map" in note for note in played(scene(), grounder=folder)[0].notes)


@pytest.mark.parametrize("spoil", [lambda rgb: rgb // 10, lambda rgb: np.full_like(rgb, 200), SHUFFLE])
def test_it_notices_a_dark_blank_or_garbled_camera(spoil, folder):
    frame = shot()[0]
    spoilt = replace(frame, rgb=spoil(frame.rgb.reshape(-1, 3)).reshape(frame.rgb.shape))
    seen = sh.Controller(PROFILE, grounder=folder).assess(spoilt, WORDS)
    assert seen.decision == "give_up" and "check the camera" in seen.doubt and "pretrained" not in seen.doubt
    assert sh.Controller(PROFILE, grounder=folder).assess(frame, WORDS).novelty == 0
