"""Figures 3 to 8, numbered as in the paper."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.study.path_search.detection import REFRESH
from pipeline.study.path_search.experiment import HOPS, Study
from pipeline.study.path_search.report import MEASURES
from pipeline.study.path_search.searches import SEARCHES

INCHES, DPI = (6.4, 3.8), 100
SCORES = {
    "metric1": "Metric 1",
    "metric2": "Metric 2",
    "metric3": "Metric 3, exact sum",
    "metric3_gamma": "Metric 3, Gamma fit",
    "trajectory": "Trajectory probability",
    "similarity": "Product of similarities",
    "edge_rarity": "Edge rarity",
    "node_rarity": "Node rarity",
}
BY_HOPS = ("metric1", "metric3", "metric3_gamma", "trajectory")  # the paper's choice
# Curves often coincide, so each has a line and a hollow marker of its own.
STYLES = ("C0s-", "C1o-", "C2x--", "C3^-.", "C4D:")


def draw(study: Study, folder: Path) -> list[Path]:
    """Write figure3.png to figure8.png."""
    one_target = ("BFS", "UCS", "A*")
    drawn = {
        3: _efforts(study, "expanded", one_target, "Nodes expanded for Problem 1"),
        4: _efforts(study, "peak_open", one_target, "The largest OPEN for Problem 1"),
        5: _efforts(study, "milliseconds", tuple(SEARCHES), "Runtimes for Problems 1 and 3"),
        6: _efforts(study, "expanded", ("UCS", "UCS, all targets"), "UCS on Problems 1 and 3"),
        7: _scores(study),
        8: _scores_by_hops(study),
    }
    files = {folder / f"figure{number}.png": figure for number, figure in drawn.items()}
    for file, figure in files.items():
        figure.savefig(file, dpi=DPI)
    return list(files)


def _efforts(study: Study, measure: str, searches: tuple[str, ...], title: str) -> Figure:
    figure, axes = _blank(title)
    for name, style in zip(SEARCHES, STYLES, strict=True):
        if name in searches:
            values = {hops: getattr(at[name], measure) for hops, at in study.efforts.items()}
            _curve(axes, name, style, values)
    axes.set(ylabel=MEASURES[measure], ylim=(0, None))
    axes.legend(frameon=False)
    return figure


def _scores(study: Study) -> Figure:
    figure, axes = _blank(f"Anomaly scores at k = {HOPS}")
    runs = {
        "Frozen chain": study.frozen[HOPS],
        f"Chain updated every {REFRESH:,} records": study.learning,
    }
    places = np.arange(len(SCORES))
    for (name, run), offset in zip(runs.items(), (-0.2, 0.2), strict=True):
        bars = axes.barh(places + offset, [run[score].auc for score in SCORES], 0.4, label=name)
        axes.bar_label(bars, fmt="%.3f", padding=2, fontsize=8)
    axes.axvline(0.5, color="grey", linewidth=0.8, zorder=0)
    axes.set_yticks(places, SCORES.values())
    axes.set(xlabel="AUC (0.5 is chance)", xlim=(0, 1.05))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _scores_by_hops(study: Study) -> Figure:
    figure, axes = _blank("Anomaly scores by k, with a frozen chain")
    for score, style in zip(BY_HOPS, STYLES, strict=False):
        _curve(axes, SCORES[score], style, {k: run[score].auc for k, run in study.frozen.items()})
    axes.set(ylabel="AUC (0.5 is chance)", xscale="log")
    axes.set_xticks(list(study.frozen), map(str, study.frozen))
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _blank(title: str) -> tuple[Figure, Axes]:
    figure = Figure(INCHES, layout="constrained")
    axes = figure.add_subplot(title=title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _curve(axes: Axes, name: str, style: str, by_hops: Mapping[int, float]) -> None:
    axes.plot(list(by_hops), list(by_hops.values()), style, label=name, fillstyle="none")
    axes.set(xlabel="k, hops", xticks=list(by_hops))
