"""The things that depend on data in both kinds of process file, and so come from the scenario."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Final

from flowrig.core.errors import quote
from flowrig.core.units import Share
from flowrig.importers.builder import Builder, Element, Question

SOME_WAIT: Final = {"exponential": "1m"}  # drawn, so that it sometimes beats any timer and loops end


def ask_choice(builder: Builder, element: Element, branches: Mapping[str, str]) -> Any:
    """Return the route of a choice. `branches` gives the route for each element that it can lead to."""
    if len(branches) == 1 and "next" not in builder.entries.get(element.name, {}):
        return next(iter(branches.values()))
    subject = "the share of tokens that takes each way"
    chosen = builder.ask(Question(element, "next", even_shares(branches), subject))
    if isinstance(chosen, list):
        named = [str(each.get("to") if isinstance(each, dict) else each) for each in chosen]
    else:
        named = list(chosen) if isinstance(chosen, dict) else [chosen]
    if not builder.check_ways(element, named, branches):
        return chosen
    for name in (name for name in branches if name not in named):
        builder.remarks["No token takes a way that the scenario leaves out"].append(
            f"{element.name} to {name}"
        )
    if isinstance(chosen, dict):
        return as_route(builder, element, "next", [(branches[name], chosen[name]) for name in chosen])
    if isinstance(chosen, str):
        return branches[chosen]
    if not chosen or not all(isinstance(each, dict) for each in chosen) or chosen[-1].get("if"):
        builder.mistake(element, "next", "write branches like {if: ..., to: ...}, and a last one without if")
        return chosen
    return [each | {"to": branches[each["to"]]} for each in chosen]


def even_shares(names: Collection[str]) -> dict[str, str]:
    """Return whole percentages that are as even as they can be."""
    each, more = divmod(100, len(names))
    return {name: f"{each + (position < more)}%" for position, name in enumerate(names)}


def ask_callbacks(builder: Builder, element: Element, receiver: Element, chance: str | None = None) -> Any:
    """Return the callers of the receive step that stands for an element. `chance` goes into the guess."""
    guess = [{"after": SOME_WAIT} | ({"chance": chance} if chance else {})]
    return builder.ask(
        Question(element, "callbacks", guess, "whether and when the awaited message comes"),
        otherwise=[],
        remark="The scenario gives no callbacks, so no message ever comes",
        used_at=(receiver, "callbacks"),
    )


def ask_count(builder: Builder, element: Element, loop: Element, things: str = "items") -> Any:
    """Return the count of the `for_each` step that stands for an element."""
    return builder.ask(Question(element, "count", 3, f"how many {things} there are"), used_at=(loop, "count"))


def ask_flag(builder: Builder, question: Question, remark: str) -> bool:
    """Return the answer to a question of yes or no, which is no unless the scenario says otherwise."""
    answer = str(builder.ask(question, otherwise=False, remark=remark)).lower()
    if answer not in ("true", "false"):
        builder.mistake(question.element, question.key, f"write true or false, not {quote(answer)}")
    return answer == "true"


def route_with_errors(
    builder: Builder, element: Element, normal: str, route_for: Callable[[str], str | None]
) -> Any:
    """Return the route of a step that can end in named errors, in the shares given under `raises`."""
    if (raised := builder.given(element, "raises")) is None:
        return normal
    if not isinstance(raised, dict):
        builder.mistake(element, "raises", "write each error's share, like {Rejected: 10%}")
        return normal
    shares = []
    for name, share in raised.items():
        builder.raised.add(name)
        if (route := route_for(name)) is None:
            builder.mistake(element, "raises", f"nothing in the process catches {quote(name)} here")
        else:
            shares.append((route, share))
    return as_route(builder, element, "raises", shares, rest=normal)


def as_route(
    builder: Builder, element: Element, key: str, shares: list[tuple[str, Any]], rest: str | None = None
) -> dict[str, str]:
    """Return a route by shares, in which those of one place are added up and `rest` has what is left."""
    totals: dict[str, float] = {}
    try:
        for place, share in shares:
            totals[place] = totals.get(place, 0) + Share.parse(share)
    except ValueError as error:
        builder.mistake(element, key, str(error))
    if (left := round(1 - sum(totals.values()), 9)) < 0:
        builder.mistake(element, key, "the shares total more than 100%; lower one")
    elif rest:
        totals[rest] = totals.get(rest, 0) + left
    return {place: str(Share(round(share, 9))) for place, share in totals.items()}
