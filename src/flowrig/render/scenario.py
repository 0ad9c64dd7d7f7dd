"""A scenario for people to read: as plain text, and as a diagram with its action tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from markupsafe import Markup

from flowrig.core.text import paragraphs, printable, safe_for_terminal
from flowrig.render import markup, scenario_words
from flowrig.render.applicable import has_wall_clock
from flowrig.render.diagram import flow_diagram
from flowrig.rules.retry import Rows
from flowrig.scenario.keys import without_keys
from flowrig.scenario.routes import END
from flowrig.scenario.steps import Step

if TYPE_CHECKING:
    from flowrig.scenario.model import Scenario


def scenario_text(scenario: "Scenario", clients: Mapping[str, str] | None = None) -> str:
    """Return the scenario's sources, steps, targets and other settings as plain text, with keys masked."""
    clients, scenario = clients or _clients_of(scenario), without_keys(scenario)
    sources = [
        f"{name}: {scenario_words.source_words(source)} -> {scenario.entry_of(source)}"
        for name, source in zip(scenario.source_names, scenario.arrivals, strict=False)
    ]
    targets = [
        line
        for name in scenario.targets
        for line in (f"target {name}", *(f"  {each}" for each in scenario_words.target_lines(scenario, name)))
    ]
    text = paragraphs(
        [f"{printable(scenario.name)} ({_circumstances(scenario)})"],
        sources,
        *(_step_lines(scenario, name, clients) for name in scenario.flow.top_level),
        targets,
        [f"{name}: {words}" for name, words in _other_settings(scenario)],
    )
    return safe_for_terminal(text)


def scenario_html(scenario: "Scenario", clients: Mapping[str, str] | None = None) -> Markup:
    """Return the flow diagram and the action tables, or plain text if there are too many steps to draw.

    `clients` names the user's own function at each step where it took the place of the action table.
    """
    clients, scenario = clients or _clients_of(scenario), without_keys(scenario)
    if not (diagram := flow_diagram(scenario, clients)):
        return markup.block(markup.lines(scenario_text(scenario, clients)))
    owners: dict[tuple[str, tuple[tuple[str, ...], ...]], list[str]] = defaultdict(list)
    for name, step in scenario.steps.items():
        for title, rows in [] if name in clients else _action_tables(step):
            owners[title, tuple(scenario_words.action_rows(rows))].append(name)
    tables = (
        markup.heading(", ".join(names), title) + markup.table(scenario_words.ACTION_HEADER, rows, [2, 3])
        for (title, rows), names in owners.items()
    )
    targets = [
        (f"target {name}", Markup("<br>").join(scenario_words.target_lines(scenario, name)))
        for name in scenario.targets
    ]
    settings = [
        (Markup("<b>{}</b>").format(name), words) for name, words in (*targets, *_other_settings(scenario))
    ]
    return markup.block(
        markup.heading(scenario.name, _circumstances(scenario)),
        diagram,
        *tables,
        markup.table((), settings),
    )


def _step_lines(scenario: "Scenario", name: str, clients: Mapping[str, str]) -> Iterator[str]:
    step = scenario.steps[name]
    yield f"{name}: {scenario_words.step_words(scenario, name, clients)}"
    yield from (f"  callback {line}" for line in step.describe_callers())
    for title, rows in [] if name in clients else _action_tables(step):
        yield from [] if step.called_target else [f"  {title}"]
        listed = scenario_words.action_rows(rows)
        width = max(len(row[0]) for row in listed)
        for codes, action, retries, delay, more in listed:
            details = [action, retries and f"retries: {retries}", delay and f"delay: {delay}", more]
            yield f"  {codes:<{width}}  {', '.join(filter(None, details))}"
    for branch, body in step.bodies().items():
        yield f"  branch {branch}" if branch else "  each item"
        yield from (f"    {line}" for inner in body.steps for line in _step_lines(scenario, inner, clients))
    for way in scenario_words.exits(scenario, name):
        blocks = scenario.flow.positions[name].blocks
        to = f"end of {blocks[-1]}" if way.to == END and blocks else way.to
        yield f"  -> {to}" + (f" ({way.when})" if way.when else "")


def _clients_of(scenario: "Scenario") -> Mapping[str, str]:
    return dict.fromkeys(scenario.clients or (), "your own code")


def _action_tables(step: Step) -> list[tuple[str, Rows]]:
    return [(table.title, table.rows) for table in step.action_tables() if table.is_shown]


def _circumstances(scenario: "Scenario") -> str:
    facts = [f"seed {scenario.seed}", scenario.platform]
    if has_wall_clock(scenario):
        facts.append(f"from {scenario.start_moment:%Y-%m-%d %H:%M} {scenario.timezone}")
    facts += [f"{name} {value}" for name in ("until", "warmup") if (value := getattr(scenario, name))]
    return ", ".join(filter(None, facts))


def _other_settings(scenario: "Scenario") -> list[tuple[str, str]]:
    expected = [("expect", "; ".join(map(str, scenario.expect)))] if scenario.expect else []
    return [*scenario_words.operation_words(scenario), *expected]
