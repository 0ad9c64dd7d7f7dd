import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import flowrig
from flowrig.render.plots import plot_comparison, plot_sweep

# One message meets an outage of 10 minutes: it survives if retries times the interval reaches that.
SCENARIO = {
    "arrivals": {"at": ["0s"]},
    "steps": {"send": {"type": "endpoint", "target": "erp"}},
    "targets": {"erp": {"outages": [{"for": "10m"}]}},
    "expect": ["errored == 0"],
}
RETRIES = "steps.send.actions.502-504.retries"


@pytest.fixture
def ax():
    return Figure((8, 3.4), layout="constrained").add_subplot()


def test_a_line_has_students_interval(ax):
    rows = pd.DataFrame(
        {"delay": ["1s"] * 3 + ["5s"] * 3, "seed": [0, 1, 2] * 2, "calls": [9, 10, 11, 4, 4, 4]}
    )
    assert plot_sweep(rows, "calls", ax) is ax
    assert ax.lines[0].get_ydata().tolist() == [10, 4]
    margin = 4.303 / 3**0.5  # the table's t for two degrees of freedom
    assert ax.collections[1].get_segments()[0][:, 1] == pytest.approx([10 - margin, 10 + margin], abs=1e-3)
    assert ax.get_title() == "calls ranges from 4 to 10"


def test_a_heat_map_outlines_what_meets_expect(ax):
    rows = flowrig.sweep(
        SCENARIO, {RETRIES: [2, 5], "job_queue.every": ["1m", "2m"]}, workers=1, progress=False
    )
    plot_sweep(rows, "errored", ax)
    assert ax.images[0].get_array().tolist() == [[1, 1], [1, 0]]
    corners = {tuple(point) for edge in ax.collections[0].get_segments() for point in edge}
    assert corners == {(0.5, 0.5), (0.5, 1.5), (1.5, 0.5), (1.5, 1.5)}
    assert ax.get_title().endswith("1 of 4 settings meets expect")


def test_a_large_sweep_takes_a_colour_bar_and_a_failed_combination_stays_blank(ax):
    grid = [(a, b, 0, np.nan if a == b == 0 else a * b) for a in range(60) for b in range(40)]
    plot_sweep(
        pd.DataFrame(grid, columns=["a", "b", "seed", "calls"]), "calls", ax
    ).figure.draw_without_rendering()
    assert ax.images[0].colorbar
    assert ax.images[0].get_array().mask.sum() == 1


def test_an_unknown_figure_names_the_nearest(ax):
    with pytest.raises(flowrig.ResultError, match="did you mean calls"):
        plot_sweep(pd.DataFrame({"a": [1], "seed": [0], "calls": [1]}), "call", ax)


def test_a_comparison_shows_each_change_as_a_share_of_before(ax):
    table = flowrig.compare(SCENARIO, {RETRIES: 10}, runs=2, workers=1, progress=False).table
    assert plot_comparison(table, ax) is ax
    names = [label.get_text() for label in ax.get_yticklabels()]
    changes = {
        names[line.get_ydata()[0]]: line.get_xdata()[0] for line in ax.lines if len(line.get_xdata()) == 1
    }
    assert (changes["errored"], changes["calls"]) == (-1, 5 / 6)
    assert "6 → 11" in [text.get_text() for text in ax.texts]
    assert ax.get_title() == "1 fewer token is lost"
