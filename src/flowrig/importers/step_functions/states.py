"""Turns a state machine and its branches into steps."""

from collections.abc import Callable
from functools import partial
from math import floor
from typing import Any, Final

from flowrig.core.errors import quote, suggest
from flowrig.importers.builder import END, Body, Builder, Element, Question, enclosure, instant, step_name
from flowrig.importers.questions import ask_choice, ask_count
from flowrig.importers.step_functions.definition import Fields
from flowrig.importers.step_functions.errors import ALL, TASK_FAILED, TOO_MANY_FAILED
from flowrig.importers.step_functions.handlers import Escalation, Handlers, attempts_of
from flowrig.importers.step_functions.tasks import TaskImporter, task_entry, waits_for_token

_INLINE_CONCURRENCY: Final = 40
_EXPRESS_LIMIT: Final = "5m"


def import_state_machine(machine: Fields, builder: Builder) -> None:
    """Add the steps of a definition to a builder, or raise ScenarioError for what cannot be run."""
    body, is_limited = builder.top_level, machine.has("TimeoutSeconds")
    if is_limited:
        body = {}
        block = builder.add(builder.top_level, machine.element, enclosure(body, END))
        block["deadline"] = _seconds(builder, machine, "TimeoutSeconds", "deadline")
    failure = Element("Execution failed", machine.line_of())

    def failed() -> str:
        if failure.name not in builder.steps:
            builder.add(builder.top_level, failure, {"type": "end", "outcome": "errored"})
        return failure.name

    outside = Escalation(lambda error: None, in_block=is_limited)
    _Branch(builder, machine, body, outside, failed, is_outermost=True).add_states()
    builder.starts.append(next(iter(builder.top_level)))


def _seconds(builder: Builder, state: Fields, field: str, key: str) -> Any:
    """Return a number of seconds as a duration, which is the scenario's `key` if it is not a plain number."""
    if (seconds := state.literal(field)) is None:
        return builder.ask(Question(state.element, key, "1m", "how long this comes to"))
    builder.said[state.name][field] = seconds
    builder.lines[state.name, key] = state.line_of(field)
    return f"{seconds}s"


class _Branch:
    """The states of a machine, of a branch of a Parallel state, or of the processor of a Map state."""

    def __init__(
        self,
        builder: Builder,
        machine: Fields,
        body: Body,
        outside: Escalation,
        failed: Callable[[], str],
        *,
        is_outermost: bool = False,
    ) -> None:
        self._builder, self._states, self._body = builder, machine.states(), body
        self._outside, self._failed, self._is_outermost = outside, failed, is_outermost

    def add_states(self) -> None:
        importers = {
            "Task": self._task,
            "Wait": self._wait,
            "Choice": self._choice,
            "Pass": self._pass,
            "Succeed": self._succeed,
            "Fail": self._fail,
            "Parallel": self._parallel,
            "Map": self._map,
        }
        for state in self._states.values():
            if (kind := state.text("Type")) not in importers:
                raise state.refusal(
                    "Type", f"{quote(kind)} is not a type of state; {suggest(kind, importers)}"
                )
            importers[kind](state)

    def _entry_of(self, holder: Fields, key: str) -> str:
        """Return the step at which tokens enter the state that a field names."""
        if (name := holder.text(key)) not in self._states:
            advice = suggest(name, self._states)
            raise holder.refusal(key, f"{key} names {quote(name)}, which is not among its States; {advice}")
        state = self._states[name]
        if waits_for_token(state):
            return task_entry(state)
        is_retried = state.content.get("Type") in ("Parallel", "Map") and state.each("Retry")
        return attempts_of(state.element).name if is_retried else state.name

    def _onward(self, state: Fields) -> str:
        if "Next" in state.content:
            return self._entry_of(state, "Next")
        if str(state.content.get("End")).lower() != "true":
            raise state.element.refusal("this state has neither Next nor End; give it one")
        return self._builder.end_after(state.element) if self._is_outermost else END

    def _task(self, state: Fields) -> None:
        handlers = Handlers(
            self._builder, state, self._outside, self._entry_of, is_call=not waits_for_token(state)
        )
        task = TaskImporter(self._builder, state, handlers, self._failed)
        if waits_for_token(state):
            task.add_call_and_wait(self._body, self._onward(state))
        else:
            task.add_call(self._body, self._onward(state), in_block=self._outside.in_block)

    def _wait(self, state: Fields) -> None:
        duration = _seconds(self._builder, state, "Seconds", "duration")
        self._builder.add(self._body, state.element, instant(self._onward(state)) | {"duration": duration})

    def _choice(self, state: Fields) -> None:
        ways = [(rule, "Next") for rule in state.each("Choices")]
        ways += [(state, "Default")] if state.has("Default") else []
        if not ways:
            raise state.element.refusal("a Choice state needs Choices; give it some")
        branches = {step_name(holder.text(key)): self._entry_of(holder, key) for holder, key in ways}
        self._builder.add(
            self._body, state.element, instant(ask_choice(self._builder, state.element, branches))
        )

    def _pass(self, state: Fields) -> None:
        self._builder.add(self._body, state.element, instant(self._onward(state)))

    def _succeed(self, state: Fields) -> None:
        if self._is_outermost:
            self._builder.add_end(self._body, state.element)
        else:
            self._builder.add(self._body, state.element, instant(END))

    def _fail(self, state: Fields) -> None:
        name = state.text("Error", "")
        is_computed = name.startswith("{%") or "ErrorPath" in state.content
        if is_computed and set(self._outside.names) - {ALL, TASK_FAILED}:
            name = str(
                self._builder.ask(Question(state.element, "error", "Unknown", "the name of its error"))
            )
        self._builder.raised.add(name)
        self._builder.failures.add(state.name)
        if route := self._outside.route(frozenset({name})):
            self._builder.add(self._body, state.element, instant(route))
        else:
            self._builder.add(self._body, state.element, {"type": "end", "outcome": "errored"}, ["outcome"])

    def _block(self, state: Fields, kind: str) -> tuple[dict[str, Any], Escalation]:
        """Add the block for a Parallel or a Map state, and return it with what lies around its branches."""
        handlers = Handlers(self._builder, state, self._outside, self._entry_of)
        body, route = handlers.enclose(self._body, self._onward(state))
        block = self._builder.add(body, state.element, {"type": kind, "next": route})
        return block, Escalation(partial(handlers.retry_or_catch, failed=self._failed), handlers.names, True)

    def _parallel(self, state: Fields) -> None:
        block, outside = self._block(state, "parallel")
        block["branches"] = {}
        for branch in state.each("Branches"):
            body = block["branches"].setdefault(step_name(branch.text("StartAt")), {})
            _Branch(self._builder, branch, body, outside, self._failed).add_states()

    def _map(self, state: Fields) -> None:
        processor = state.inner("Iterator" if "Iterator" in state.content else "ItemProcessor")
        config = processor.inner("ProcessorConfig").content if processor.has("ProcessorConfig") else {}
        is_distributed = config.get("Mode") == "DISTRIBUTED"
        block, outside = self._block(state, "for_each")
        body = block.setdefault("steps", {})
        if isinstance(items := state.content.get("Items"), list) and not state.has("ItemBatcher"):
            block["count"] = len(items)
        else:
            things = "batches" if state.has("ItemBatcher") else "items"
            block["count"] = ask_count(self._builder, state.element, state.element, things)
        block["concurrency"] = self._concurrency(state, None if is_distributed else _INLINE_CONCURRENCY)
        if is_distributed or state.has("ToleratedFailureCount") or state.has("ToleratedFailurePercentage"):
            body, outside = self._child_executions(state, block, outside, config.get("ExecutionType"))
        _Branch(self._builder, processor, body, outside, self._failed).add_states()
        if (name := state.element.part("item failed").name) in block["steps"]:
            block["steps"][name] = block["steps"].pop(name)  # last, since items enter at the first step

    def _concurrency(self, state: Fields, most: int | None) -> Any:
        if not state.has("MaxConcurrency"):
            return most
        if state.literal("MaxConcurrency") is None:
            return self._builder.ask(
                Question(state.element, "concurrency", 10, "what MaxConcurrency comes to")
            )
        self._builder.said[state.name]["MaxConcurrency"] = str(
            asked := int(state.number("MaxConcurrency", 0))
        )
        return min(filter(None, [asked, most]), default=None)

    def _child_executions(
        self, state: Fields, block: dict[str, Any], outside: Escalation, execution_type: object
    ) -> tuple[Body, Escalation]:
        """Return the body and the surroundings for items that fail on their own, up to a tolerated number."""
        too_many = outside.route(TOO_MANY_FAILED) or self._failed()
        tolerated, body = self._tolerated(state, block["count"]), block["steps"]
        item_failed = state.element.part("item failed")
        route = too_many if tolerated == 0 else item_failed.name
        if execution_type == "EXPRESS":
            limit = {"deadline": _EXPRESS_LIMIT, "on_deadline": route}
            self._builder.add(block["steps"], state.element.part("item"), enclosure(body := {}, END) | limit)
        if tolerated != 0:
            count = {"max_visits": tolerated, "visits_counted": state.name, "on_max_visits": too_many}
            self._builder.add(block["steps"], item_failed, instant(END) | (count if tolerated else {}))
        return body, Escalation(lambda error: route, in_block=True)

    def _tolerated(self, state: Fields, count: Any) -> int | None:
        """Return how many items may fail before the Map state does, or None if all may."""
        limits = []
        for key in ("ToleratedFailureCount", "ToleratedFailurePercentage"):
            if not state.has(key):
                continue
            self._builder.said[state.name][key] = f"{(limit := state.number(key, 0)):g}"
            if key == "ToleratedFailureCount" or not limit:
                limits.append(int(limit))
            elif limit < 100 and str(count).isdecimal():
                limits.append(floor(round(limit * int(count) / 100, 9)))
            elif limit < 100:
                self._builder.mistake(state.element, "count", f"{key} needs a fixed count; write a number")
        return min(limits, default=None if state.has("ToleratedFailurePercentage") else 0)
