"""Writes self-contained HTML pages. Every value is escaped, so users' text stays text."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from surehand import __version__
from surehand.files import write_atomically
from surehand.robot.poses import Array

REPORT = "report.html"


def write_page(folder: Path, template: str, **values: Any) -> None:
    pages = Environment(
        loader=PackageLoader("surehand.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_atomically(folder / REPORT, pages.get_template(template).render(version=__version__, **values))


def embedded(image: Array) -> str:
    """Return a uint8 RGB image as a data URL."""
    return _url("jpeg", Image.fromarray(image), quality=90, subsampling=0)


def embedded_svg(svg: bytes) -> str:
    """Return an SVG as a data URL, so that its ids and styles cannot affect another drawing on the page."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def embedded_film(images: Sequence[Array], seconds: Sequence[float]) -> str:
    """Return a looping animation as a data URL. `seconds` says how long each image shows."""
    first, *rest = map(Image.fromarray, images)
    return _url(
        "webp",
        first,
        save_all=True,
        append_images=rest,
        duration=[round(1000 * s) for s in seconds],
        loop=0,
        quality=80,
        method=1,
    )


def _url(kind: str, image: Image.Image, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
