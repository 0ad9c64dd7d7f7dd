"""Outages, slowdowns and open breakers, shaded on a plot along the run's clock."""

from typing import Any, Final

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from flowrig.render.plots.style import BREAKER, SHADE, short
from flowrig.render.plots.view import View
from flowrig.render.tables import percent

_WHOLE_HEIGHT: Final = (0, 1)
# A breaker is mostly open during an outage, so it gets a strip along the top and hides none of that.
_STYLES: Final[dict[str, tuple[tuple[float, float], dict[str, Any]]]] = {
    "slowdown": (_WHOLE_HEIGHT, {"facecolor": "#fdf5dc", "edgecolor": "#e3c25e", "hatch": "xxxx"}),
    "outage": (_WHOLE_HEIGHT, {"facecolor": SHADE}),
    "partial outage": (_WHOLE_HEIGHT, {"facecolor": "none", "edgecolor": "#c8c8c8", "hatch": "/////"}),
    "breaker open": ((0.955, 0.045), {"facecolor": BREAKER}),
}


def shade_episodes(view: View, ax: Axes, low: float, high: float) -> list[Artist]:
    """Shade the trouble between two moments in seconds, and return the entries for the legend."""
    episodes = view.result.episodes
    began, ended = view.seconds(episodes["began"]), view.seconds(episodes["ended"])
    names, amounts = episodes["name"].to_numpy(object), episodes["amount"].to_numpy()
    kinds = episodes["kind"].to_numpy(object, copy=True)
    kinds[kinds == "breaker_open"] = "breaker open"
    kinds[(kinds == "outage") & (amounts < 1)] = "partial outage"
    in_view = (began < high) & (ended > low) & _concerning(view, names, kinds == "breaker open")
    key: list[Artist] = []
    for kind, (band, style) in _STYLES.items():
        if (rows := in_view & (kinds == kind)).any():
            spans = _merged(began[rows], ended[rows], (high - low) / 150)
            ax.broken_barh(
                spans, band, transform=ax.get_xaxis_transform(), linewidth=0, zorder=0, label=kind, **style
            )
            key.append(Patch(label=_label(kind, set(names[rows]), set(amounts[rows])), linewidth=0, **style))
    return key


def _concerning(view: View, names: Any, is_breaker: Any) -> Any:
    """Return which episodes are of a step, or of a target, that the tokens in view can reach."""
    scenario = view.result.scenario
    sources = dict(zip(scenario.source_names, scenario.arrivals, strict=False))
    if view.source not in sources:
        return True
    steps = scenario.flow.reachable([scenario.entry_of(sources[view.source])]) & scenario.steps.keys()
    # A client's own code can reach a target that names its hosts from any step.
    targets = {scenario.steps[name].called_target for name in steps}
    targets |= {name for name, target in scenario.targets.items() if target.hosts}
    return np.array(
        [name in (steps if own else targets) for name, own in zip(names, is_breaker, strict=True)], bool
    )


def _merged(began: Any, ended: Any, shortest: float) -> list[tuple[float, float]]:
    """Return starts and lengths, joining periods that overlap or nearly touch.

    None is shorter than `shortest`, or a brief one would not be seen.
    """
    reach = np.maximum.accumulate(ended)
    first = np.flatnonzero(np.append(True, began[1:] > reach[:-1] + shortest / 8))
    last = np.append(first[1:], len(began)) - 1
    return list(zip(began[first], np.maximum(reach[last] - began[first], shortest), strict=True))


def _label(kind: str, names: set[str], amounts: set[float]) -> str:
    if kind == "breaker open":
        return kind
    if len(names) > 1:
        return f"{kind}s"
    name, amount = short(names.pop(), 16), amounts.pop()
    if amounts or kind == "outage":
        return f"{name} {kind}"
    return f"{name} {amount:g}x slowdown" if kind == "slowdown" else f"{name} {percent(amount, 1)} outage"
