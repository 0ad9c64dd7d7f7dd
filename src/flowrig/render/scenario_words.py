"""Short descriptions of a scenario's parts, shared by its text, its tables and its diagram."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from flowrig.rules.retry import Row, Rows
from flowrig.scenario.arrivals import Source
from flowrig.scenario.inline import inline, non_default
from flowrig.scenario.routes import STAY
from flowrig.scenario.writing import to_document

if TYPE_CHECKING:
    from flowrig.scenario.model import Scenario

ACTION_HEADER: Final = ("answer", "action", "retries", "delay", "")


class Arrow(NamedTuple):
    """One way out of a step: where it leads, and the share or condition under which it is taken."""

    to: str
    when: str
    is_exceptional: bool
    """Whether it is any route but `next`, such as that for a deadline or an error."""


def step_words(scenario: "Scenario", name: str, clients: Mapping[str, str]) -> str:
    """Return what a step does in one line. `clients` names the user's own function at a step that has one."""
    step = scenario.steps[name]
    return f"runs {clients[name]} against {step.called_target}" if name in clients else step.describe()


def source_words(source: Source) -> str:
    """Return when a source's tokens arrive, in one line."""
    given = non_default(source).items()
    return inline({key: value for key, value in given if key not in ("name", "step", "data")})


def target_lines(scenario: "Scenario", name: str) -> list[str]:
    """Return a line for each setting of a target that differs from its default."""
    settings = non_default(scenario.targets[name])
    return [inline({key: value}) for key, value in settings.items()] or ["no settings"]


def operation_words(scenario: "Scenario") -> list[tuple[str, str]]:
    """Return the job queue's and the restart's settings by name, where they can take effect."""
    if not scenario.endpoints:
        return []
    restart = inline(to_document(scenario.restart, defaults=True)) if scenario.restart else None
    rows = (row for step in scenario.endpoints.values() for row in step.actions.values())
    has_queue = (
        non_default(scenario.job_queue)
        or scenario.platform
        or any(row.action == "reschedule" for row in rows)
    )
    return [
        *([("job_queue", inline(to_document(scenario.job_queue, defaults=True)))] if has_queue else []),
        ("restart", restart or "none, so errored tasks stay errored"),
    ]


def row_extras(row: Row) -> dict[str, Any]:
    """Return the settings of a row other than its action, its retries and its delay, as plain data."""
    return {key: value for key, value in to_document(row).items() if key not in ACTION_HEADER}


def action_rows(rows: Rows) -> list[tuple[str, ...]]:
    """Return an action table's cells under `ACTION_HEADER`, with a last row for any other answer."""
    listed = [
        (
            str(codes),
            row.action,
            "" if row.allowed is None else str(row.allowed),
            str(row.delay or "0s") if row.action == "retry" and not row.delays else "",
            inline(row_extras(row)),
        )
        for codes, row in rows.items()
    ]
    return [*listed, ("any other", "error", "", "", "")]


def exits(scenario: "Scenario", name: str) -> list[Arrow]:
    """Return each way out of a step."""
    flow, found = scenario.flow, []
    for setting, route in flow.routes(name).items():
        if isinstance(route, str):
            ways = [(route, "")]
        elif isinstance(route, Mapping):
            ways = [(place, str(share)) for place, share in route.items()]
        else:
            ways = [(branch.to, branch.describe() if branch.if_ else "otherwise") for branch in route]
            ways += [(flow.default_of(name, setting), "otherwise")] if route[-1].if_ else []
        cause = "" if setting == "next" else setting.removeprefix("on_")
        for place, when in ways:
            found.append(
                Arrow(name if place == STAY else place, ", ".join(filter(None, [cause, when])), bool(cause))
            )
    return found
