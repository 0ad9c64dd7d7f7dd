"""What a comparison comes to, in plain sentences. Work that is lost or done twice comes first."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final

from flowrig.render.tables import averaged, figure_named, listed
from flowrig.scenario.figures import FIGURES, figures_in

if TYPE_CHECKING:
    import pandas as pd

_BAD_ENDS: Final = [name for name in figures_in("outcome") if FIGURES[name].is_loss]
_WHOLE_FROM: Final = 20
"""A mean count of this or more is rounded to a whole number in a sentence."""


def comparison_sentences(table: "pd.DataFrame") -> list[str]:
    """Return the conclusions to draw from a comparison's `table`, the most important first."""
    rows = _rows(table)
    sentences = [_completions(rows)] if "completed_rate" in rows else []
    if (duplicates := rows.get("duplicates")) and duplicates.verdict in ("better", "lower", "worse"):
        sentences.append(_change(duplicates, "{} request is done twice", "{} requests are done twice"))
    told = {"completed", "duplicates"}
    others = {
        name: row for name, row in rows.items() if name not in told and not figure_named(name).is_derived
    }
    for verdict in ("worse", "better"):
        changes = [
            f"{name} ({_amount(name, row.before)} to {_amount(name, row.after)})"
            for name, row in others.items()
            if row.verdict == verdict
        ]
        sentences += [f"It is {verdict} on {listed(changes)}."] if changes else []
    if names := [name for name, row in others.items() if row.verdict == "lower"]:
        sentences.append(f"The fall in {listed(names)} may be no gain, since fewer tokens get that far.")
    return sentences


def doubtful_among(verdicts: Mapping[str, str], *, fewer_arrive: bool) -> set[str]:
    """Return the figures that fell while fewer tokens got through. A token that is lost early costs least.

    That holds too where as many complete as before, but the others end sooner, as errored for expired.
    """
    completion = verdicts.get("completed_rate")
    ends_worse = any(verdicts.get(name) == "worse" for name in _BAD_ENDS) and completion != "better"
    loses_more = completion == "worse" or ends_worse
    return {
        name
        for name, verdict in verdicts.items()
        if verdict == "better"
        and figure_named(name).better == "lower"
        and (loses_more or (fewer_arrive and figure_named(name).kind == "count" and completion != "better"))
    }


def _rows(table: "pd.DataFrame") -> dict[str, Any]:
    return {str(row.Index): row for row in table.itertuples()}


def _completions(rows: dict[str, Any]) -> str:
    rate, completed, tokens = rows["completed_rate"], rows["completed"], rows["tokens"]
    if rate.verdict == "undefined":
        return "Some runs have no token, so the completed shares cannot be compared."
    before, after = (averaged(FIGURES["completed_rate"], share) for share in (rate.before, rate.after))
    if rate.verdict == "no difference":
        if not rate.difference and not rate.low < rate.high:
            return f"The same share of tokens completes, {after}."
        return f"The completed share goes from {before} to {after}, which may be chance."
    if tokens.difference:
        arriving = (
            f"{_amount('tokens', tokens.after)} tokens arrive against {_amount('tokens', tokens.before)}"
        )
        way = "rises" if rate.difference > 0 else "falls"
        return f"The completed share {way} from {before} to {after}, as {arriving}."
    if any(rows[name].before or rows[name].after for name in ("cancelled", "unfinished") if name in rows):
        return _change(completed, "{} token completes", "{} tokens complete")
    lost = completed._replace(
        before=tokens.before - completed.before,
        after=tokens.after - completed.after,
        difference=-completed.difference,
    )
    return _change(lost, "{} token is lost", "{} tokens are lost")


def _change(row: Any, singular: str, plural: str) -> str:
    """Fill a sentence with an amount such as `158 fewer`, and add its certainty and both means."""
    before, after, size = (_amount(row.Index, abs(x)) for x in (row.before, row.after, row.difference))
    if row.low < row.high:
        least, most = (_amount(row.Index, end) for end in sorted([abs(row.low), abs(row.high)]))
        certainty = f"95% interval {least} to {most}"
    else:
        certainty = "the same in every run" if row.low == row.high else "one run, so it may be chance"
    amount = f"{size} {'more' if row.difference > 0 else 'fewer'}"
    return f"{(singular if size == '1' else plural).format(amount)} ({certainty}): {after} against {before}."


def _amount(name: str, mean: float) -> str:
    figure = figure_named(name)
    return averaged(figure, round(mean) if figure.kind == "count" and mean >= _WHOLE_FROM else mean)
