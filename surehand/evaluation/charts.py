"""Draws the charts of eval's report. Importing this module loads matplotlib, but not pyplot or the user's backend."""

import io
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from surehand.evaluation.summary import Calibration, Scores
from surehand.evaluation.sweeps import sweeps
from surehand.evaluation.tables import Estimate

FIGURE_WIDTH = 11.0  # inches
DIAGRAMS_PER_ROW = 5
MAX_NAME_LENGTH = 28  # characters; a longer name keeps its end, which is the informative part of a path
CLOSE_UP_RANGE = 0.08  # the close-up shows the gates whose success rate is within this of the best
GREY = "#5b6675"
CURVE_COLOURS = ("#0072b2", "#56b4e9", "#332288", "#44aa99")  # all the palettes suit colour-blind readers
FIXED_K_COLOUR = "#c98600"
POINT_COLOURS = ("#000000", "#d55e00", "#009e73", "#cc79a7", "#882255", "#999933", "#777777")
POINT_MARKERS = "*vD^PXph<>"
RATES = {"success": "success", "wrong": "wrong", "gave_up": "gave up"}
REGIMES = {  # by quadrant: (internal effort is high, external effort is high)
    (0, 0): "low internal, low external",
    (1, 0): "high internal, low external",
    (0, 1): "low internal, high external",
    (1, 1): "high internal, high external",
}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a gate's name must not start a formula
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "surehand",  # the same episodes give the same bytes
}


@dataclass(frozen=True)
class Picture:
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class _Series:
    title: str
    labels: dict[str, str]
    """The gates of the series in order, each with the label to write beside its point."""
    style: dict[str, Any]


def tradeoff(scores: Mapping[str, Scores], gates: Sequence[str]) -> Picture:
    """Plot each rate against robot seconds, with a close-up of the best gates.

    `gates` lists every gate of the report, so that a gate has the same marker in every chart.
    """
    best = max(each.success.value for each in scores.values())
    leading = {gate: each for gate, each in scores.items() if each.success.value >= best - CLOSE_UP_RANGE}
    views = [scores, leading] if 1 < len(leading) < len(scores) else [scores]
    series = _series(scores, gates)
    with _styled():
        figure = _figure(FIGURE_WIDTH, 3.2 * len(views) + 0.5)
        panels = []
        for row, view in zip(figure.subplots(len(views), len(RATES), squeeze=False), views, strict=True):
            for axes, (key, title) in zip(row, RATES.items(), strict=True):
                points = {gate: (each.robot_seconds, getattr(each, key)) for gate, each in view.items()}
                _plot(axes, series, points)
                axes.set(xlabel="robot seconds per episode", ylabel=title)
                axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
                axes.yaxis.set_major_formatter(_percent(axes))
                panels.append((axes, points))
            if view is leading:
                row[0].set_title(f"Close-up: within {100 * CLOSE_UP_RANGE:.0f} points of the best success", loc="left")
        _legend(figure, series, loc="outside upper center", ncols=min(len(series), 5))
        _fix_layout(figure)
        for axes, points in panels:
            _label(axes, series, points)
        return _picture(figure)


def halfway(scores: Mapping[str, Scores]) -> tuple[float, float]:
    """Return half of the highest mean of internal calls, and half of the highest mean of extra calls."""
    internal = max(each.internal_calls.value for each in scores.values())
    return internal / 2, max(each.extra_calls.value for each in scores.values()) / 2


def regimes(scores: Mapping[str, Scores], gates: Sequence[str], cuts: tuple[float, float]) -> Picture:
    """Plot mean extra calls against mean internal calls, in quadrants that meet at `cuts` (internal, extra)."""
    points = {gate: (each.internal_calls, each.extra_calls) for gate, each in scores.items()}
    right, top = (max(2.3 * half, 1.5 * cut) or 1.0 for half, cut in zip(halfway(scores), cuts, strict=True))
    series = _series(scores, gates)
    with _styled():
        figure = _figure(FIGURE_WIDTH, 4.8)
        axes = figure.subplots()
        _plot(axes, series, points)
        axes.axvline(cuts[0], color=GREY, linestyle="--", linewidth=0.8)
        axes.axhline(cuts[1], color=GREY, linestyle="--", linewidth=0.8)
        for (x, y), title in REGIMES.items():
            side = {"ha": ("left", "right")[x], "va": ("bottom", "top")[y]}
            axes.text(abs(x - 0.01), abs(y - 0.01), title, side, transform=axes.transAxes, color=GREY, style="italic")
        axes.set(xlim=(-0.04 * right, right), xlabel="internal effort: internal calls per episode")
        axes.set(ylim=(-0.1 * top, top), ylabel="external effort: extra calls per episode")
        _legend(figure, series, loc="outside right upper")
        _fix_layout(figure)
        _label(axes, series, points)
        return _picture(figure)


def reliability(gates: Mapping[str, Calibration]) -> Picture:
    """Draw a reliability diagram for each gate, scaled to that gate's bins."""
    rows = math.ceil(len(gates) / DIAGRAMS_PER_ROW)
    columns = math.ceil(len(gates) / rows)
    with _styled():
        figure = _figure(FIGURE_WIDTH * (columns + 0.3) / (DIAGRAMS_PER_ROW + 0.3), 2.35 * rows + 0.2)
        for index, (gate, found) in enumerate(gates.items()):
            axes = figure.add_subplot(rows, columns, index + 1)
            observed = [Estimate(each.observed, *each.interval) for each in found.bins]
            predicted = [each.predicted for each in found.bins]
            start = min(math.floor(10 * min(*predicted, *(each.low for each in observed))) / 10, 0.9)
            limits = (start - 0.03 * (1 - start), 1 + 0.03 * (1 - start))
            axes.plot([start, 1], [start, 1], color=GREY, linestyle="--", linewidth=0.8)
            values, errors = _bars(observed)
            axes.errorbar(predicted, values, errors, color=CURVE_COLOURS[0], fmt="o-", ms=3, lw=1, elinewidth=0.7)
            axes.set(
                xlim=limits, ylim=limits, title=f"{_shortened(gate)}\nECE {found.ece:.3f}, floor {found.floor:.3f}"
            )
            axes.set(xlabel="p_commit" if index + columns >= len(gates) else "")
            axes.set(ylabel="" if index % columns else "share with commit_ok")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        _fix_layout(figure)
        return _picture(figure)


def _series(shown: Mapping[str, Scores], gates: Sequence[str]) -> list[_Series]:
    curves, colours = sweeps(gates), itertools.cycle(CURVE_COLOURS)
    alone = [gate for gate in gates if not any(gate in curve for curve in curves.values())]
    series = []
    for gate, colour, marker in zip(alone, itertools.cycle(POINT_COLOURS), itertools.cycle(POINT_MARKERS)):
        style = {"color": colour, "marker": marker, "ms": 11 if marker == "*" else 6.5, "ls": "", "zorder": 4}
        series.append(_Series("fixed-K, tuned" if gate == "fixed-K" else _shortened(gate), {gate: ""}, style))
    for title, curve in curves.items():
        colour, marker = (FIXED_K_COLOUR, "s") if title.startswith("fixed") else (next(colours), "o")
        series.append(_Series(title, curve, {"color": colour, "marker": marker, "ms": 4, "lw": 1.3, "zorder": 3}))
    return [each for each in series if not shown.keys().isdisjoint(each.labels)]


def _plot(axes: Axes, series: Sequence[_Series], points: Mapping[str, tuple[Estimate, Estimate]]) -> None:
    absent = (Estimate(math.nan, math.nan, math.nan),) * 2  # NaN leaves a gap in the curve for a missing gate
    for each in series:
        own = [points.get(gate, absent) for gate in each.labels]
        (x, x_errors), (y, y_errors) = _bars([point[0] for point in own]), _bars([point[1] for point in own])
        if not np.isnan(x).all():
            axes.errorbar(x, y, y_errors, x_errors, fmt="none", ecolor=each.style["color"], elinewidth=0.8, alpha=0.5)
            axes.plot(x, y, **each.style)
    axes.margins(0.1, 0.07)


def _bars(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and the lengths of their lower and upper error bars. The bars stop at zero."""
    value, low, high = np.array([(each.value, each.low, each.high) for each in estimates]).T
    return value, np.nan_to_num([value - np.maximum(low, 0), high - value]).clip(min=0)


def _label(axes: Axes, series: Sequence[_Series], points: Mapping[str, tuple[Estimate, Estimate]]) -> None:
    """Label each point at the free corner that crosses the fewest lines.

    The ends of a curve are labelled first, and a point with no free corner gets no label.
    """
    places = {gate: (x.value, y.value) for gate, (x, y) in points.items()}
    taken = [Bbox([spot, spot]).padded(4) for spot in axes.transData.transform(list(places.values()))]
    curves = [line.get_path().transformed(line.get_transform()) for line in axes.lines]
    for each in series:
        gates = [gate for gate, label in each.labels.items() if label and gate in places]
        for gate in dict.fromkeys(gates[:1] + gates[-1:] + gates):
            text = axes.annotate(each.labels[gate], places[gate], (0, 0), textcoords="offset points")
            text.set(color=each.style["color"], fontsize=7.5, zorder=5)
            free = []
            for x, y in ((-1, 1), (1, -1), (1, 1), (-1, -1)):
                corner = {"position": (3.5 * x, 3 * y), "ha": "left" if x > 0 else "right"}
                corner["va"] = "bottom" if y > 0 else "top"
                text.set(**corner)
                box = text.get_window_extent()
                if not box.count_overlaps(taken) and box.x0 > axes.bbox.x0 and box.y0 > axes.bbox.y0:
                    free.append((sum(curve.intersects_bbox(box, filled=False) for curve in curves), corner, box))
            if free:
                _, corner, box = min(free, key=lambda choice: choice[0])
                text.set(**corner)
                taken.append(box.padded(1))
            else:
                text.remove()


def _percent(axes: Axes) -> PercentFormatter:
    ticks = 100 * axes.get_yticks()
    return PercentFormatter(1.0, decimals=next((n for n in range(3) if np.allclose(ticks, ticks.round(n))), 3))


def _legend(figure: Figure, series: Sequence[_Series], **options: Any) -> None:
    legend = figure.legend([Line2D([], [], **each.style) for each in series], ["x"] * len(series), **options)
    for text, each in zip(legend.get_texts(), series, strict=True):
        text.set_text(each.title)  # matplotlib would drop a label that starts with _


def _shortened(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else f"…{name[1 - MAX_NAME_LENGTH :]}"


def curves(panels: Mapping[str, Mapping[str, Sequence[ArrayLike]]], across: str, up: str = "") -> Picture:
    """Plot titled panels of named series. A series is one or more lines of (x, y) points.

    `across` labels the x axes. `up` labels the y axis, which the panels then share.
    """
    with _styled():
        figure = _figure(min(FIGURE_WIDTH, 4.0 * len(panels)), 3.0)
        row = figure.subplots(1, len(panels), squeeze=False, sharey=bool(up))[0]
        for axes, (title, series) in zip(row, panels.items(), strict=True):
            for (name, lines), colour in zip(series.items(), itertools.cycle(POINT_COLOURS)):
                for index, line in enumerate(lines):
                    axes.plot(*np.asarray(line).T, ".-", color=colour, label=None if index else name, linewidth=1)
            axes.set(title=title, xlabel=across)
        row[0].set(ylabel=up)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(series) or 1)
        _fix_layout(figure)
        return _picture(figure)


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show such a name correctly
        yield


def _figure(width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def _fix_layout(figure: Figure) -> None:
    """Lay the figure out once, so that labels can be placed and both formats agree."""
    figure.draw_without_rendering()
    figure.set_layout_engine(None)  # with "none", every `savefig` would draw the figure twice


def _picture(figure: Figure) -> Picture:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(svg.getvalue(), pdf.getvalue())
