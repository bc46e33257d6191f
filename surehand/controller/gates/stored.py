"""Loads and saves stored gates: a certificate file, or a folder that `surehand train` wrote."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError

from surehand.controller.gates.actions import OBSERVATION, Action
from surehand.controller.gates.base import Gate, Rule
from surehand.controller.gates.network import Network
from surehand.controller.gates.option_features import OPTION, STATE
from surehand.controller.gates.own import PolicyRule
from surehand.controller.gates.ranker import Ranker
from surehand.controller.gates.threshold import threshold
from surehand.controller.results.certificate import Certificate, Share, read_certificate
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError, describe
from surehand.files import WEIGHTS, read_bytes, read_versioned, write_atomically
from surehand.robot.values import IF_GIVEN, Record

FORMAT = 2
MANIFEST, POLICY, ESTIMATOR = "gate.json", "policy.safetensors", "solvability.safetensors"
CERTIFICATE = "certificate.json"
FILES = (MANIFEST, POLICY, ESTIMATOR, CERTIFICATE)
LEARNED = "learned"
MAX_BYTES = 100_000_000
RESTORE_HINT = "Restore the folder, or make one with `surehand train`."


class Manifest(Record):
    """The content of `gate.json`, which describes a trained gate's files."""

    version: int = FORMAT
    observation: tuple[str, ...]
    """The names of the numbers that describe a decision."""
    actions: tuple[str, ...] | None = IF_GIVEN
    """In version 1, whose policy chooses among tools, the names of the actions."""
    options: tuple[str, ...] | None = IF_GIVEN
    """From version 2, whose policy ranks concrete options, the names of the numbers that describe an option."""
    alpha: Share | None = IF_GIVEN
    """From version 2, the threshold of the gate on which the policy falls back."""
    alpha_final: Share
    """The threshold used in training. If the folder has a certificate, the certificate's threshold is used instead."""
    policy: str
    estimator: str | None
    """`policy` and `estimator` are the SHA-256 of those files. None means the shipped estimator."""
    training: dict[str, Any]
    """The training settings, for information only."""


@dataclass(frozen=True)
class StoredGate:
    """A gate's files, held in memory so that every worker gets the same gate even if the files change."""

    name: str
    thresholds: Thresholds = field(default_factory=Thresholds)
    policy: bytes | None = field(default=None, repr=False)
    """The trained network's weights, or None for the `threshold` gate."""
    estimator: bytes | None = field(default=None, repr=False)
    certificate: Certificate | None = None
    trained_at: float = Thresholds.alpha_final
    """The `alpha_final` used in training."""
    features: tuple[tuple[str, ...], tuple[str, ...]] | None = field(default=(STATE, OPTION), repr=False)
    """The names of the policy's inputs, for a decision and for an option. None for a policy of version 1."""
    rule: str | None = None
    """The built-in gate or `module:name` that the certificate names. Only `make_gate` loads it, which may run code."""

    @property
    def digest(self) -> str:
        claim = self.certificate.model_dump_json() if self.certificate else ""
        return _sha256(repr((self.thresholds, self.policy, self.estimator, claim)).encode())

    def gate(self, alpha: float | None = None, alpha_final: float | None = None) -> Gate:
        gate = threshold(self.name, self.thresholds, alpha, alpha_final)
        if self.policy is not None:
            rule = _rule(self.policy, self.features)
            gate = replace(gate, new_rule=lambda: rule, policy=_sha256(self.policy))
        return replace(gate, certificate=self.certificate, estimator=self.estimator)

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        """Write every file except the certificate. The manifest is written last, so its presence marks a whole gate."""
        assert self.policy is not None
        write_atomically(folder / POLICY, self.policy)
        if self.estimator is not None:
            write_atomically(folder / ESTIMATOR, self.estimator)
        inputs: dict[str, Any] = {"version": 1, "observation": OBSERVATION, "actions": tuple(Action.__members__)}
        if self.features is not None:
            inputs = {"observation": self.features[0], "options": self.features[1], "alpha": self.thresholds.alpha}
        manifest = Manifest(
            **inputs,
            alpha_final=self.trained_at,
            policy=_sha256(self.policy),
            estimator=None if self.estimator is None else _sha256(self.estimator),
            training=training,
        )
        write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


@cache
def shipped_gate() -> StoredGate:
    return _open_folder(WEIGHTS / LEARNED, LEARNED)


def open_gate(path: Path, name: str) -> StoredGate:
    """Open a gate's folder or a certificate file. The path of a folder's manifest or certificate opens that folder."""
    if path.is_dir():
        return _open_folder(path, name)
    if path.name in (MANIFEST, CERTIFICATE) and (path.parent / POLICY).exists():
        return _open_folder(path.parent, name)
    certificate = read_certificate(path)
    if certificate.policy is not None and certificate.gate is None:
        raise InputError(f"{path} certifies a learned gate but does not contain it. Give that gate's folder.")
    thresholds = Thresholds(certificate.alpha, certificate.alpha_final)
    return StoredGate(name, thresholds, certificate=certificate, rule=certificate.gate)


def _open_folder(folder: Path, name: str) -> StoredGate:
    if not (folder / MANIFEST).exists():
        unfinished = f"If its training was interrupted, run `surehand train --resume --out {folder}`."
        raise InputError(f"{folder} holds no gate: it lacks {MANIFEST}. {unfinished}")
    stored = read_versioned(folder / MANIFEST, "a gate's manifest", FORMAT, RESTORE_HINT)
    if stored.get("kind") == "team":
        raise InputError(f"{folder} holds a gate for a team, not for one arm. Give it to a Team, or to a team's task.")
    try:
        manifest = Manifest(**stored)
    except ValidationError as error:
        raise InputError(f"{folder / MANIFEST} is damaged or was edited: {describe(error)}. {RESTORE_HINT}") from None
    if not _has_known_inputs(manifest):
        raise InputError(f"The gate {folder} was trained on other observations or actions. Train it again.")
    policy = read_verified(folder / POLICY, manifest.policy)
    features = None if manifest.options is None else (manifest.observation, manifest.options)
    try:
        _rule(policy, features)
    except (ValueError, KeyError, SafetensorError) as error:
        raise InputError(f"{folder / POLICY} is not a gate's policy: {error}. {RESTORE_HINT}") from None
    estimator = None if manifest.estimator is None else read_verified(folder / ESTIMATOR, manifest.estimator)
    certificate = read_certificate(folder / CERTIFICATE) if (folder / CERTIFICATE).exists() else None
    thresholds = Thresholds().but((certificate or manifest).alpha, (certificate or manifest).alpha_final)
    return StoredGate(name, thresholds, policy, estimator, certificate, manifest.alpha_final, features)


def _has_known_inputs(manifest: Manifest) -> bool:
    if manifest.options is None:
        return (manifest.observation, manifest.actions) == (OBSERVATION, tuple(Action.__members__))
    return {*manifest.observation} <= {*STATE} and {*manifest.options} <= {*OPTION}


@lru_cache(maxsize=16)
def _rule(policy: bytes, features: tuple[tuple[str, ...], tuple[str, ...]] | None) -> Rule:
    return PolicyRule(Network.from_bytes(policy)) if features is None else Ranker.from_bytes(policy, *features)


def read_verified(path: Path, digest: str) -> bytes:
    content = read_bytes(path, MAX_BYTES)
    if _sha256(content) != digest:
        raise InputError(
            f"{path} is not the file that {MANIFEST} names: it is damaged or from another gate. {RESTORE_HINT}"
        )
    return content


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
