import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from surehand.bridges.mcp.schemas import decode_strings, portable


class Spot(BaseModel):
    height: float = Field(gt=0, description="metres")


class Own(BaseModel):
    eye: tuple[float, float] = (0, 0)
    spot: Spot | None = None
    count: int = Field(1, gt=0, lt=5)
    title: str = ""
    either: list[int] | str = ""
    mode: Literal["1", "2"] = "1"
    options: dict[str, str] = {"title": "kept"}


def test_exclusive_bounds_become_inclusive_at_any_depth():
    schema = portable(Own.model_json_schema())
    assert "exclusive" not in json.dumps(schema)
    assert schema["properties"]["count"] == {"default": 1, "type": "integer", "minimum": 1, "maximum": 4}
    height = schema["$defs"]["Spot"]["properties"]["height"]
    assert height == {"type": "number", "minimum": 0, "description": "metres (above 0)"}
    assert "title" in schema["properties"] and schema["properties"]["options"]["default"] == {"title": "kept"}


@pytest.mark.parametrize(
    ("name", "value"), [("eye", [0.5, -1]), ("spot", {"height": 2}), ("spot", None), ("count", 3), ("options", {})]
)
def test_a_value_sent_as_a_string_of_json_is_parsed(name, value):
    assert decode_strings({name: json.dumps(value)}, Own.model_json_schema()) == {name: value}


@pytest.mark.parametrize("eye", ["[1, 2", "[NaN, 0]", "[1e999, 0]", "[" * 100_000], ids=len)
def test_text_and_broken_json_stay_as_they_were_sent(eye):
    given = {"title": "[1]", "either": "[1]", "mode": "2", "unknown": "[1]", "eye": eye}
    assert decode_strings(given, Own.model_json_schema()) == given
