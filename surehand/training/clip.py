"""Trains the embedded CLIP, and writes it as an open_clip checkpoint folder."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from rich.progress import track
from safetensors.torch import load_file, save
from torch.nn.functional import cross_entropy

from surehand.evaluation.parallel import in_parallel
from surehand.files import write_atomically
from surehand.perception.grounding.base import CROP_SIDE
from surehand.perception.grounding.embedded import FORMAT, VOCABULARY_FILE
from surehand.perception.grounding.tiny_clip import CAPTIONS_FILE, MODEL_FILE, normalised
from surehand.robot.poses import Array
from surehand.training.crops import VOCABULARY, crops_of_scene, is_pile
from surehand.training.novelty import SCENES, fit_novelty

CONFIG: dict[str, Any] = {
    "embed_dim": 64,
    "vision_cfg": {
        "timm_model_name": "resnet10t",
        "timm_model_kwargs": {"channels": [40, 64, 96, 128], "stem_width": 16, "stem_type": "deep"},
        "image_size": CROP_SIDE,
    },
    "text_cfg": {"context_length": 6, "vocab_size": 49408, "width": 24, "heads": 2, "layers": 1},
}
# `HELD_OUT_SHARE` is the share of scenes kept for measuring accuracy.
BATCH, LEARNING_RATE, HELD_OUT_SHARE = 128, 3e-3, 0.04
HEAPS_SEED = 700_000  # the first seed for fine-tuning on heaps, in a range that no other fit uses
FINE_TUNING_RATE = 8e-4  # the learning rate for that fine-tuning
TUNED_SHARE = 0.4  # the result is blended with the weights before it, or it would forget some of the tidy scenes
BLACK_WEIGHT = 2.0  # black objects are drawn this much more often, since their faint shading is hard to learn
OBJECT_CAPTIONS = len(VOCABULARY.captions)


def train_clip(folder: Path, scenes: int, epochs: int, workers: int | None, heaps: bool = False) -> dict[str, float]:
    """Train on `scenes` scenes, holding out the last few, and return the accuracy on the held-out scenes.

    With `heaps`, fine-tune the model in `folder` on new scenes, of which most are heaps.
    """
    seeds = range(HEAPS_SEED, HEAPS_SEED + scenes) if heaps else range(scenes)
    rendered = list(in_parallel(partial(crops_of_scene, heaps=heaps), seeds, workers, "Rendering crops"))
    split = scenes - max(1, round(HELD_OUT_SHARE * scenes))
    training, held_out = (
        [np.concatenate(x) for x in zip(*part, strict=True)] for part in (rendered[:split], rendered[split:])
    )
    toppled = np.repeat(
        [heaps and is_pile(seed) for seed in seeds[:split]], [len(part[0]) for part in rendered[:split]]
    )
    del rendered
    torch.manual_seed(0)
    model = open_clip.CLIP(**CONFIG).to(memory_format=torch.channels_last)
    tokens = open_clip.tokenize(
        [*VOCABULARY.captions, *VOCABULARY.label_captions], CONFIG["text_cfg"]["context_length"]
    )
    if heaps:
        model.load_state_dict(load_file(folder / MODEL_FILE))
    rate = FINE_TUNING_RATE if heaps else LEARNING_RATE
    _fit(model, tokens, training[0], torch.from_numpy(training[1]), toppled, epochs, rate)
    if heaps:
        start, tuned = load_file(folder / MODEL_FILE), model.state_dict()
        weights = (name for name in tuned if tuned[name].is_floating_point())
        model.load_state_dict(tuned | {name: start[name].float().lerp(tuned[name], TUNED_SHARE) for name in weights})
    _save(model, tokens, folder)
    if not heaps:
        fit_novelty(folder, min(scenes, SCENES), workers)
    return {"training_crops": len(training[0]), **_accuracy(model, tokens, *held_out)}


def as_batch(crops: Array) -> torch.Tensor:
    """Convert uint8 crops (N, H, W, 3) to open_clip's input (N, 3, H, W)."""
    return torch.from_numpy(normalised(crops)).permute(0, 3, 1, 2)


def _logits(model: Any, tokens: torch.Tensor, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each image's logits for the object captions, and its logits for the label captions."""
    fast = model.training and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    with torch.autocast("cpu", torch.bfloat16, enabled=fast):
        features = model.encode_image(images)
    logits = torch.nn.functional.normalize(features.float()) @ model.encode_text(tokens, normalize=True).T
    logits = model.logit_scale.exp() * logits
    return logits[:, :OBJECT_CAPTIONS], logits[:, OBJECT_CAPTIONS:]


def _fit(
    model: Any, tokens: torch.Tensor, crops: Array, classes: torch.Tensor, toppled: Array, epochs: int, rate: float
) -> None:
    """`toppled` marks the crops of piles. An object may lie any way up there, so half of those are turned."""
    steps = max(2, epochs * len(crops) // BATCH)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.15)
    rng, black = np.random.default_rng(0), np.array(["black" in caption for caption in VOCABULARY.captions])
    weights = np.where(black[classes[:, 0].numpy()], BLACK_WEIGHT, 1.0)
    for _ in track(range(steps), "Training CLIP"):
        rows = rng.choice(len(crops), BATCH, p=weights / weights.sum())
        batch, turned = crops[rows], toppled[rows] & (rng.random(BATCH) < 0.5)
        batch[turned] = np.rot90(batch[turned], int(rng.integers(1, 4)), axes=(1, 2))
        body, label = _logits(model, tokens, _augment(as_batch(batch)))
        loss = cross_entropy(body, classes[rows, 0]) + 0.5 * cross_entropy(label, classes[rows, 1])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimizer.step()
        schedule.step()


def _augment(images: torch.Tensor) -> torch.Tensor:
    """Mirror half of the images, shift all by up to a pixel, and vary exposure and white balance."""
    half = len(images) // 2
    images[:half] = images[:half].flip(3)
    images = images.roll(torch.randint(-1, 2, (2,)).tolist(), (2, 3))
    gain = 1 + 0.08 * torch.randn(len(images), 1, 1, 1) + 0.025 * torch.randn(len(images), 3, 1, 1)
    return ((images + 2) * gain - 2).contiguous(memory_format=torch.channels_last)


@torch.inference_mode()
def _accuracy(model: Any, tokens: torch.Tensor, crops: Array, classes: Array) -> dict[str, float]:
    model.eval()
    batches = [_logits(model, tokens, as_batch(part)) for part in np.array_split(crops, len(crops) // BATCH + 1)]
    body, label = (torch.cat(part).argmax(dim=1).numpy() for part in zip(*batches, strict=True))
    return {
        "held_out_crops": len(crops),
        "colour_and_kind_accuracy": round(float(np.mean(body == classes[:, 0])), 4),
        "label_accuracy": round(float(np.mean(label == classes[:, 1])), 4),
    }


def _save(model: Any, tokens: torch.Tensor, folder: Path) -> None:
    state = {name: (w.half() if w.is_floating_point() else w).contiguous() for name, w in model.state_dict().items()}
    unused = torch.ones(CONFIG["text_cfg"]["vocab_size"], dtype=torch.bool)
    unused[tokens.unique()] = False
    state["token_embedding.weight"][unused] = 0  # these tokens were never trained, and zeros compress well
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / MODEL_FILE, save(state))
    model.load_state_dict(state)  # embed the captions with the half-precision weights that were saved
    with torch.no_grad():
        captions = model.eval().encode_text(tokens, normalize=True) * model.logit_scale.exp()
    write_atomically(folder / CAPTIONS_FILE, save({"captions": captions.contiguous()}))
    preprocess = {"mean": [0.5] * 3, "std": [64 / 255] * 3}
    write_atomically(folder / "open_clip_config.json", json.dumps({"model_cfg": CONFIG, "preprocess_cfg": preprocess}))
    words = {"version": FORMAT, "colors": VOCABULARY.colors, "kinds": VOCABULARY.kinds}
    write_atomically(folder / VOCABULARY_FILE, json.dumps(words))
