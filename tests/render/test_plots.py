"""The plots of a run. Expected counts follow from arithmetic on the scenarios."""

from itertools import combinations
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import flowrig
from flowrig.render.markup import OUTCOME_COLOURS
from flowrig.render.plots import plot_side_by_side
from flowrig.render.tables import percent

SCENARIOS = Path(__file__).parents[2] / "scenarios"
PLOTS = ["outcomes", "batches", "durations", "attempts", "backlog", "callbacks", "tokens", "overview"]
PLOTS += ["duplicates", "sources"]

# A token a minute for an hour. Those of minutes 10 to 19 meet the outage, and error at once.
OUTAGE = {
    "arrivals": {"every": "1m", "count": 60},
    "steps": {"send": {"type": "endpoint", "target": "erp", "actions": {200: "success"}}},
    "targets": {"erp": {"latency": "2s", "outages": [{"from": "10m", "for": "10m"}]}},
}
WAIT = {"type": "receive", "deadline": "1h", "callbacks": [{"from": "arrived", "after": "30m"}]}


def new_axes(width=8, height=3.4, layout="constrained"):
    figure = Figure((width, height), layout=layout)
    FigureCanvasAgg(figure)
    return figure.add_subplot() if layout else figure.add_axes((0, 0, 1, 1))


def draw(scenario, plot, **options):
    return getattr(flowrig.run(scenario).plot, plot)(ax=new_axes(), **options)


def title(ax):
    return " ".join(ax.get_title().split())


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def panels(ax):
    return [child for child in ax.get_children() if isinstance(child, Axes)]


def drawn(ax, label, seconds_each):
    """How many events a layer shows: its area, over the length of an interval."""
    (layer,) = (each for each in ax.collections if each.get_label() == label)
    x, y = layer.get_paths()[0].vertices.T
    return round(abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1))) / 2 / seconds_each)


def labels(ax):
    ticks = [
        tick.label1
        for axis in (ax.xaxis, ax.yaxis)
        for tick in axis.get_major_ticks()
        if min(axis.get_view_interval()) <= tick.get_loc() <= max(axis.get_view_interval())
    ]
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    return [text for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ticks, *legend) if text.get_text()]


def assert_readable(ax):
    ax.figure.canvas.draw()
    boxes = [
        (text.get_text(), text.get_window_extent()) for each in panels(ax) or [ax] for text in labels(each)
    ]
    page = ax.figure.bbox.padded(1)
    assert [text for text, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))] == []
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.padded(-1).overlaps(other)] == []


@pytest.mark.parametrize("file", sorted(SCENARIOS.glob("*.yaml")), ids=lambda file: file.stem)
def test_no_label_overlaps_or_leaves_the_page(file):
    result = flowrig.run(file)
    assert_readable(result.plot.overview(new_axes(11, 8.7, None)))
    assert_readable(result.plot.tokens(ax=new_axes(9, 4)))


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("plot", PLOTS)
def test_each_takes_axes_returns_them_and_leaves_the_style_alone(plot, count):
    scenario = OUTAGE | {
        "arrivals": {"every": "1m", "count": count},
        "steps": OUTAGE["steps"] | {"wait": WAIT},
    }
    ax, style = new_axes(11, 8, None) if plot == "overview" else new_axes(), mpl.rcParams.copy()
    assert getattr(flowrig.run(scenario).plot, plot)(ax=ax) is ax
    assert_readable(ax)
    assert dict.items(mpl.rcParams) == dict.items(style)
    assert count or title((panels(ax) or [ax])[0]).startswith("No")


def test_without_axes_it_makes_one_figure():
    import matplotlib.pyplot as plt

    before = len(plt.get_fignums())
    ax = flowrig.run(OUTAGE).plot.overview()
    assert len(plt.get_fignums()) == before + 1
    plt.close(ax.figure)


def test_outcomes_show_who_was_lost():
    ax = draw(OUTAGE, "outcomes", every="5m")
    assert title(ax) == "83% of 60 tokens completed; 10 errored"
    assert (drawn(ax, "errored", 300), drawn(ax, "completed", 300)) == (10, 50)
    colours = {each.get_label(): to_hex(each.get_facecolor()[0]) for each in ax.collections}
    assert colours["errored"] == OUTCOME_COLOURS["errored"]


def test_a_time_range_is_half_open():
    ax = draw(OUTAGE, "outcomes", between=("15m", "25m"), every="1m")
    assert ax.get_xlim() == (900, 1500)
    assert (drawn(ax, "errored", 60), drawn(ax, "completed", 60)) == (5, 5)


def test_the_warmup_is_left_out_as_in_the_summary():
    assert title(draw(OUTAGE | {"warmup": "15m"}, "outcomes")) == "89% of 45 tokens completed; 5 errored"


def test_one_source_alone():
    sources = [{"name": "a", "every": "1m", "count": 60}, {"name": "b", "at": ["1m", "2m"]}]
    assert title(draw(OUTAGE | {"arrivals": sources}, "outcomes", source="b")) == "b: All 2 tokens completed"


def test_attempts_by_answer_with_the_outage_shaded():
    ax = draw(OUTAGE, "attempts", every="1m")
    assert title(ax) == "10 of 60 calls failed (17%), all with 503"
    assert key(ax) == ["503", "200", "erp outage"]
    assert (drawn(ax, "503", 60), drawn(ax, "200", 60)) == (10, 50)
    assert ax.collections[-1].get_paths()[0].get_extents().intervalx.tolist() == [600, 1200]


def test_faults_and_calls_cut_off_have_layers_of_their_own():
    target = {"latency": "2s", "outages": [{"for": "1m", "status": "connect_error"}]}
    ax = draw(OUTAGE | {"targets": {"erp": target}, "until": "61s"}, "attempts")
    assert key(ax) == ["connect_error", "unanswered", "erp outage"]


def test_durations_show_percentiles_the_deadline_and_the_lost_share():
    ax = draw(OUTAGE | {"steps": OUTAGE["steps"] | {"wait": WAIT}}, "durations")
    assert title(ax) == "17% errored; 95% of the rest completed within 30m"
    assert key(ax) == ["p50 30m", "p95 30m", "p99 30m", "deadline 1h", "errored 17%"]
    assert ax.lines[0].get_ydata()[-1] == 50 / 60


def test_the_backlog_reaches_its_peak():
    ax = draw(SCENARIOS / "retry-storm.yaml", "backlog")
    assert title(ax) == "The backlog peaked at 400 messages"
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == 400


def test_callbacks_early_in_time_and_late():
    callbacks = [{"from": "arrived", "after": after} for after in ("1s", "30m", "2h")]
    steps = OUTAGE["steps"] | {"wait": WAIT | {"callbacks": callbacks}}
    ax = draw(OUTAGE | {"arrivals": {"every": "1m", "count": 5}, "steps": steps}, "callbacks", every="1h")
    assert title(ax) == "10 of 15 callbacks refused as 5 early, 5 late"
    assert [drawn(ax, name, 3600) for name in ("early", "accepted", "late")] == [5, 5, 5]


def test_batches_with_their_failures_and_times():
    scenario = OUTAGE | {
        "arrivals": {"at": ["0s"], "size": 30, "state": "errored"},
        "targets": {"erp": {"latency": "2s", "rate_limit": {"limit": 25, "per": "1h"}}},
        "restart": {"every": "1m", "batch_size": 20, "max_restarts": 1},
    }
    ax = draw(scenario, "batches")
    assert title(ax) == "5 of 30 restarts failed; the slowest batch took 2s"
    bars = {each.get_label(): each.datavalues.tolist() for each in ax.containers}
    assert bars == {"failed again": [0, 5], "succeeded": [20, 5]}


def test_a_token_is_drawn_from_its_own_arrival():
    ax = draw(
        OUTAGE | {"steps": OUTAGE["steps"] | {"wait": WAIT}, "restart": {"every": "25m"}}, "tokens", tokens=11
    )
    assert title(ax) == "Token 11 completed after 30m, with 2 calls and 1 restart"
    assert {line.get_label(): list(line.get_xdata()) for line in ax.lines} == {
        "call failed": [2],
        "restart": [900],
        "call succeeded": [902],
        "callback taken": [1800],
        "deadline": [4502],
    }


def test_ticks_stay_round_over_a_change_of_clocks():
    clock = {"start": "2027-03-27 00:00", "timezone": "Europe/Amsterdam"}
    ax = draw(OUTAGE | clock | {"arrivals": {"every": "10m", "for": "3d"}}, "outcomes")
    ticks = dict(zip([each.get_text() for each in ax.get_xticklabels()], ax.get_xticks(), strict=True))
    assert ticks["00:00\nMon 29 Mar"] == 47 * 3600


def test_two_runs_share_their_scales():
    busy = flowrig.run(OUTAGE | {"arrivals": {"every": "5s", "for": "2h"}})
    ax = plot_side_by_side({"a": flowrig.run(OUTAGE), "b": busy}, ["attempts"], new_axes(11, 2.9, None))
    left, right = ((each.get_xlim(), each.get_ylim(), each.get_ylabel()) for each in panels(ax))
    assert left == right


def test_a_saved_result_draws_the_same(tmp_path):
    result = flowrig.run(SCENARIOS / "order-sync.yaml")
    result.save(tmp_path)
    pictures = [
        each.plot.overview(new_axes(11, 8, None)).figure.canvas
        for each in (result, flowrig.read_result(tmp_path))
    ]
    assert pictures[0].print_to_buffer() == pictures[1].print_to_buffer()


def test_a_name_is_not_taken_for_a_formula():
    name = r"$\nosuch$"
    steps = {"send": OUTAGE["steps"]["send"] | {"target": name}}
    ax = draw(OUTAGE | {"steps": steps, "targets": {name: OUTAGE["targets"]["erp"]}}, "attempts")
    assert_readable(ax)


@pytest.mark.parametrize(
    ("part", "whole", "text"),
    [(1, 3, "33%"), (1, 10**6, "0.0001%"), (99_999, 10**5, "99.999%"), (2, 2, "100%")],
)
def test_rounding_hides_no_loss(part, whole, text):
    assert percent(part, whole) == text


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("outcomes", {"every": 5}, "every: 5 has no unit"),
        ("outcomes", {"every": "1ms"}, "intervals, past 5,000"),
        ("outcomes", {"by": "left"}, "write arrived or finished"),
        ("attempts", {"between": ("2h", "1h")}, "earlier offset first"),
        ("durations", {"source": "arivals"}, "did you mean arrivals"),
        ("tokens", {"tokens": [61]}, "there is no token 61"),
        ("tokens", {"tokens": range(1, 60)}, "choose up to 40"),
        ("overview", {"plots": ["outcome"]}, "did you mean outcomes"),
    ],
)
def test_a_bad_option_says_what_to_write(plot, options, message):
    with pytest.raises(flowrig.ResultError, match=message):
        draw(OUTAGE, plot, **options)


def test_the_calls_plot_tells_of_work_done_twice(simulate):
    result = simulate("""
        arrivals: {at: [0s], size: 3}
        steps: {send: {type: endpoint, target: erp}}
        targets: {erp: {script: [{status: 504, applied: true}, 200]}}
    """)
    assert result.plot.attempts(Figure().add_subplot()).get_title().endswith("3 duplicates")


def test_a_missed_deadline_is_told_though_every_callback_was_accepted():
    wait = WAIT | {"deadline": "10m", "on_deadline": "stay"}
    ax = draw({"arrivals": {"every": "1m", "count": 5}, "steps": {"wait": wait}}, "callbacks")
    assert title(ax) == "All 5 callbacks were accepted; 5 tokens missed a deadline"


def test_unfinished_tokens_are_not_said_to_be_lost():
    ax = draw({"arrivals": {"at": ["0s", "20m"]}, "steps": {"wait": WAIT}, "until": "40m"}, "durations")
    assert title(ax) == "50% unfinished; 95% of the rest completed within 30m"


def test_the_overview_shows_a_few_sources_apart():
    sources = [{"name": "a", "every": "1m", "count": 60}, {"name": "b", "at": ["1m", "2m"]}]
    ax = flowrig.run(OUTAGE | {"arrivals": sources}).plot.overview(new_axes(11, 8.7, None))
    assert [title(each) for each in panels(ax)[:3:2]] == [
        "a: 83% of 60 tokens completed; 10 errored",
        "b: All 2 tokens completed",
    ]


def test_many_sources_get_a_bar_each_with_the_worst_first():
    sources = [
        {"name": name, "at": ["1m", late]}
        for name, late in zip("abcd", ["2m", "3m", "15m", "4m"], strict=True)
    ]
    ax = panels(flowrig.run(OUTAGE | {"arrivals": sources}).plot.overview(new_axes(11, 8.7, None)))[-1]
    assert title(ax) == "c fared worst: 50% completed"
    assert [text.get_text() for text in ax.texts] == ["c (2)", "a (2)", "b (2)", "d (2)"]
    assert [bar.get_width() for bar in ax.containers[0]] == [0.5, 0, 0, 0]


def test_duplicates_are_shown_when_they_happened():
    # Each is applied at once, and again when the job queue next runs, at one minute.
    settings = {
        "arrivals": {"at": ["0s"], "size": 3},
        "steps": {"send": {"type": "endpoint", "target": "erp"}},
        "targets": {"erp": {"script": [{"status": 504, "applied": True}, 200]}},
    }
    ax = draw(settings, "duplicates", every="10s")
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert (x[y > 0].min(), x[y > 0].max(), y.max()) == (60, 70, 3)
    assert (title(ax), key(ax)) == ("3 requests repeated work that was already done", ["at send"])
    assert "3 requests repeated work" in flowrig.run(settings)._repr_html_()


def test_500_504_and_timeout_differ_in_lightness_and_not_only_in_hue():
    erp = {"script": [500, 504, "timeout", 200]}
    send = OUTAGE["steps"]["send"] | {
        "actions": {200: "success", "500, 504, timeout": {"action": "retry", "retries": 3}}
    }
    ax = draw(OUTAGE | {"steps": {"send": send}, "targets": {"erp": erp}}, "attempts")
    greys = {each.get_label(): each.get_facecolor()[0][:3] @ [0.3, 0.59, 0.11] for each in ax.collections}
    assert min(abs(greys[a] - greys[b]) for a, b in combinations(["500", "504", "timeout"], 2)) > 0.2


def test_a_straggling_callback_does_not_squeeze_two_runs_side_by_side():
    waits = {
        "soon": WAIT | {"next": "end"},
        "late": WAIT | {"callbacks": [{"from": "arrived", "after": "9d"}]},
    }
    arrivals = [{"every": "1m", "count": 300, "step": "soon"}, {"at": ["0s"], "step": "late"}]
    result = flowrig.run({"arrivals": arrivals, "steps": waits})
    for ax in panels(plot_side_by_side({"a": result, "b": result}, ["callbacks"], new_axes(11, 3, None))):
        assert ax.get_xlim()[1] < 6 * 3600
        assert ax.get_xlabel().endswith("1 more came later")


def test_a_crowded_legend_takes_room_from_its_own_panel():
    step = OUTAGE["steps"]["send"] | {"breaker": {"failures": 3, "open": "2m"}}
    target = {
        "responses": {200: "70%", 409: "6%", 429: "6%", 500: "6%", 504: "6%", "timeout": "6%"},
        "outages": [{"from": "5m", "for": "9m"}, {"from": "30m", "for": "9m", "share": "40%"}],
        "slowdowns": [{"from": "45m", "for": "5m", "factor": 3}],
    }
    busy = {
        "arrivals": {"every": "5s", "for": "1h"},
        "steps": {"send": step},
        "targets": {"the_warehouse": target},
    }
    busy["steps"]["send"]["target"] = "the_warehouse"
    assert_readable(flowrig.run(busy).plot.overview(new_axes(11, 2.9, None), plots=["attempts", "outcomes"]))
