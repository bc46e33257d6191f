"""Encodes operations as rosbridge does: as JSON, as CBOR, or as fragments of JSON."""

import base64
import json
import math
from typing import Any

import cbor2
import numpy as np

from surehand.bridges.ros.messages import Message

FLOAT64_ARRAY = 86  # CBOR's tag for little-endian doubles


def frames(operation: Message, compression: str = "none", fragment_size: int = 0) -> list[str] | list[bytes]:
    """Return the websocket messages that carry one operation. Pass `uint8[]` fields as bytes."""
    if compression == "cbor":
        return [cbor2.dumps(_tag_float_arrays(operation))]
    try:
        text = json.dumps(operation, default=_base64, allow_nan=False)
    except ValueError:
        text = json.dumps(_nan_to_null(operation), default=_base64)
    if not 0 < fragment_size < len(text):
        return [text]
    parts = [text[start : start + fragment_size] for start in range(0, len(text), fragment_size)]
    whole = {"op": "fragment", "id": str(hash(text)), "total": len(parts)}
    return [json.dumps(whole | {"num": number, "data": part}) for number, part in enumerate(parts)]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _nan_to_null(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nan_to_null(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nan_to_null(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _tag_float_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tag_float_arrays(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], float):
        return cbor2.CBORTag(FLOAT64_ARRAY, np.array(value, "<f8").tobytes())
    return value
