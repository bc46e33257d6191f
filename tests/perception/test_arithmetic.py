"""The device and the number format of an OpenCLIP model."""

import copy
from types import SimpleNamespace

import pytest
import timm
import torch
from torchvision.transforms.functional import to_tensor

import surehand as sh
from surehand.perception.grounding import arithmetic, int8
from surehand.perception.grounding.checkpoints import Checkpoint


@pytest.mark.skipif(not int8.is_supported(), reason="8 bits are used only on x86 processors")
def test_eight_bits_follow_float32_despite_a_loud_channel_and_whatever_the_batch():
    torch.manual_seed(0)
    exact = timm.models.VisionTransformer(32, 8, num_classes=0, embed_dim=64, depth=2, num_heads=2).eval()
    with torch.no_grad():
        for block in exact.blocks:
            block.mlp.fc2.weight *= 20  # so that the layers matter
            block.norm2.weight[5] *= 300
            block.mlp.fc1.weight[:, 5] /= 300
    quick, pictures = copy.deepcopy(exact), torch.randn(6, 3, 32, 32)
    int8.quantise(quick, torch.randn(1, 3, 32, 32))
    with torch.inference_mode():
        assert not torch.equal(quick(pictures), exact(pictures))
        assert torch.cosine_similarity(quick(pictures), exact(pictures)).min() > 0.995
        assert torch.cosine_similarity(quick(pictures[:1]), quick(pictures)[:1]) > 0.9999


class Model(torch.nn.Linear):
    def encode_image(self, batch):
        return self(batch.mean(dim=(2, 3)))


@pytest.fixture
def checkpoint():
    return Checkpoint(Model(3, 2), to_tensor, list, "a digest")


def with_accelerator(monkeypatch, kind):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: SimpleNamespace(type=kind))


def test_a_gpu_is_used_unless_the_cpu_is_asked_for(checkpoint, monkeypatch):
    with_accelerator(monkeypatch, "cpu:0")  # a device that works here, under a name of its own
    assert arithmetic.accelerated(checkpoint, None).device == "cpu:0"
    assert arithmetic.accelerated(checkpoint, "cpu").device == "cpu"


def test_a_gpu_that_does_not_work_is_an_error_only_if_it_was_asked_for(checkpoint, monkeypatch):
    with_accelerator(monkeypatch, "cuda:99")
    with pytest.warns(RuntimeWarning, match=r"'cuda:99'.*runs on the CPU instead"):
        assert arithmetic.accelerated(checkpoint, None).device == "cpu"
    with pytest.raises(sh.InputError, match="cannot run on the device 'abacus'"):
        arithmetic.accelerated(checkpoint, "abacus")
