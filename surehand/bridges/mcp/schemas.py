"""Adapts the tools' JSON schemas to what MCP hosts accept, and the hosts' arguments to what the schemas ask for."""

import json
from collections.abc import Mapping
from typing import Any

# For each exclusive bound: its inclusive form, the step to the nearest allowed integer, and its name in a description.
_EXCLUSIVE = {"exclusiveMinimum": ("minimum", 1, "above"), "exclusiveMaximum": ("maximum", -1, "below")}
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs")
_LITERAL_VALUES = ("default", "const", "enum", "examples")


def portable(schema: Any) -> Any:
    """Rewrite a schema without titles, `prefixItems` of one type, or exclusive bounds, which some hosts reject.

    The server still validates each call against the tool's own, exact bounds.
    """
    if isinstance(schema, list):
        return [portable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS:
            plain[key] = {name: portable(inner) for name, inner in value.items()}
        elif key != "title":
            plain[key] = value if key in _LITERAL_VALUES else portable(value)
    if (items := plain.get("prefixItems")) and all(item == items[0] for item in items):
        plain["items"] = plain.pop("prefixItems")[0]
    for key, (inclusive, step, word) in _EXCLUSIVE.items():
        if (bound := plain.pop(key, None)) is None:
            continue
        if plain.get("type") == "integer" and isinstance(bound, int):
            bound += step
        else:
            plain["description"] = f"{plain.get('description', '')} ({word} {bound})".strip()
        plain[inclusive] = (max if step > 0 else min)(bound, plain.get(inclusive, bound))
    return plain


def decode_strings(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Parse each argument that is a string of JSON where `schema` allows no string. Text arguments stay text."""
    decoded = dict(arguments)
    for name, wanted in schema.get("properties", {}).items():
        if isinstance(text := arguments.get(name), str) and not _allows_text(wanted, schema.get("$defs", {})):
            try:
                value = json.loads(text)
                json.dumps(value, allow_nan=False)
            except (ValueError, RecursionError):
                continue  # the tool's own validation names the argument and the type that it needs
            decoded[name] = value
    return decoded


def _allows_text(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> bool:
    if "$ref" in schema:
        return _allows_text(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return any(_allows_text(option, definitions) for option in options)
    return "string" in schema.get("type", "string")
