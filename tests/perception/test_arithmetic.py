"""The device and the number format of an OpenCLIP model."""

from types import SimpleNamespace

import pytest
import torch
from torchvision.transforms.functional import to_tensor

import surehand as sh
from surehand.perception.grounding import arithmetic
from surehand.perception.grounding.checkpoints import Checkpoint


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
