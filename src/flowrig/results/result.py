"""The result of a run."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from flowrig.core.errors import ResultError, quote, suggest
from flowrig.core.units import SECOND, humanize
from flowrig.engine.records import Records
from flowrig.render.result_text import PlainText, describe
from flowrig.results.causes import Setback
from flowrig.results.contents import RESPONSES, Contents, RunContents
from flowrig.results.coverage import untested_trouble
from flowrig.results.responses import KeptResponse
from flowrig.results.summary import Summary
from flowrig.results.verdicts import Verdict, judge, why_inconclusive
from flowrig.scenario.model import Scenario

if TYPE_CHECKING:
    import pandas as pd

    from flowrig.render.plots import Plots


class Result:
    """The tables, figures and verdicts of one run. Every table is a pandas DataFrame.

    In a notebook it shows its main figures and its plots.

    Example:
        >>> result = flowrig.run("scenarios/retry-storm.yaml")
        >>> result.summary["tokens"] == len(result.tokens)
        True
        >>> lost = result.tokens.query("outcome == 'errored'")
        >>> story = result.explain(lost["token"].iloc[0])
    """

    def __init__(self, scenario: Scenario, contents: Contents, notes: tuple[str, ...] = ()) -> None:
        self.scenario = scenario
        """As it was run, with the seed that was used."""
        self.notes = notes
        """What a reader must know to take the figures rightly."""
        self.lag_s: float | None = None
        """In a live run, the furthest that any call was sent behind its time."""
        self.stopped: str | None = None
        """Why a live run was cut short, if it was."""
        self.inconclusive: str | None = None
        """Why a run that `until` stopped tested too little for its expectations to pass, if it did."""
        self.warnings: tuple[str, ...] = ()
        """Trouble that no figure shows, such as an outage that no call met. The summary opens with these."""
        self.clients: dict[str, str] = {}
        """The name of the user's own function at each step that had one."""
        self.bugs: tuple[str, ...] = ()
        """The exceptions of those functions that look like mistakes in their code."""
        self.contents = contents

    @classmethod
    def of_run(
        cls,
        scenario: Scenario,
        records: Records,
        notes: tuple[str, ...] = (),
        responses: Sequence[KeptResponse] = (),
    ) -> "Result":
        """Return the result of a run's records, with the notes that they call for before those given."""
        result = cls(scenario, RunContents(records, scenario, responses))
        result.notes = (*_notes_on(result, records), *records.notes, *notes)
        result.inconclusive = why_inconclusive(scenario, records, result.summary)
        result.warnings = (*records.warnings, *untested_trouble(records, scenario))
        return result

    @property
    def tokens(self) -> "pd.DataFrame":
        """The table with a row for each token: when it arrived and finished, and its outcome."""
        return self.contents.table("tokens")

    @property
    def visits(self) -> "pd.DataFrame":
        """The table with a row for each visit of a token to a step."""
        return self.contents.table("visits")

    @property
    def attempts(self) -> "pd.DataFrame":
        """The table with a row for each outbound call: its answer, and what the action table made of it."""
        return self.contents.table("attempts")

    @property
    def callbacks(self) -> "pd.DataFrame":
        """The table with a row for each inbound request to a receive step."""
        return self.contents.table("callbacks")

    @property
    def batches(self) -> "pd.DataFrame":
        """The table with a row for each restart batch."""
        return self.contents.table("batches")

    @property
    def deliveries(self) -> "pd.DataFrame":
        """The table with a row for each delivery: a message's calls from entering or a restart to its end."""
        return self.contents.table("deliveries")

    @property
    def episodes(self) -> "pd.DataFrame":
        """The table with a row for each outage, each slowdown and each time that a breaker was open."""
        return self.contents.table("episodes")

    @property
    def responses(self) -> "pd.DataFrame":
        """The table of the mocked and live responses that `keep_responses` kept, with secrets masked."""
        return self.contents.table(RESPONSES)

    @property
    def setbacks(self) -> Sequence[Setback]:
        """The tokens that did not complete, or did only after a restart, counted by step and by cause."""
        return self.contents.setbacks

    @property
    def start(self) -> "pd.Timestamp":
        """The moment at which the run's clock began, in the scenario's time zone."""
        import pandas as pd

        return pd.Timestamp(self.scenario.start_moment)

    @property
    def seed(self) -> int:
        """The seed that the run used."""
        return self.scenario.seed

    @property
    def scopes(self) -> list[str]:
        """The names of the sources and steps, each of which has a summary of its own."""
        return self.contents.scopes

    @property
    def summary(self) -> Summary:
        """The run's figures by name. Times are seconds, shares are fractions, and undefined is NaN."""
        return self.summary_of(None)

    def summary_of(self, scope: str | None) -> Summary:
        """Return the figures of one source or step, in the units of `summary`. None is the whole run."""
        if scope is not None and scope not in self.scopes:
            raise ResultError(f"there is no source or step {quote(scope)}; {suggest(scope, self.scopes)}")
        return dict(self.contents.figures(scope))

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdict on each line under `expect`."""
        return [judge(line, self.summary_of(line.scope), self.inconclusive) for line in self.scenario.expect]

    @property
    def passed(self) -> bool:
        """Whether the run went to its end, with no failed expectation and no bug in a client."""
        return not self.stopped and not self.bugs and all(self.verdicts)

    def timeline(self, every: str | timedelta = "1m") -> "pd.DataFrame":
        """Return the arrivals, calls, highest backlog and outcomes in each interval, such as `1m`."""
        from flowrig.results.timeline import timeline

        return timeline(self.scenario.start_moment, self.tokens, self.attempts, self.deliveries, every)

    def explain(self, token: int) -> PlainText:
        """Return the story of the token with this number, from 1, with the rule behind each move."""
        from flowrig.render.explain import explain

        return PlainText(explain(self, token))

    @property
    def plot(self) -> "Plots":
        """The plots of this run, such as `result.plot.outcomes()`."""
        from flowrig.render.plots import Plots

        return Plots(self)

    def save(self, folder: str | os.PathLike[str], *, csv: bool = False) -> None:
        """Write the tables to a folder as Parquet, and as CSV if asked, with the figures and the scenario."""
        from flowrig.results.storage import write_folder

        write_folder(Path(folder), self, csv=csv)

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        from flowrig.render.result_html import result_html

        return result_html(self)


def read_result(folder: str | os.PathLike[str]) -> Result:
    """Open what `flowrig run --out` or `Result.save` wrote. The scenario's own files need not exist.

    Raises:
        ResultError: The folder holds no saved result, or a damaged one, or one from a newer flowrig.

    Example:
        >>> flowrig.run("scenarios/retry-storm.yaml").save("storm")
        >>> flowrig.read_result("storm").summary["tokens"]
        400
    """
    from flowrig.results.storage import read_folder

    return read_folder(Path(folder))


def _notes_on(result: Result, records: Records) -> list[str]:
    notes, scenario = result.scenario.process_notes, result.scenario
    summary: Mapping[str, float] = result.summary
    if scenario.warmup:
        left_out = len(records.tokens) - summary["tokens"]
        notes.append(
            f"The figures leave out {left_out:,} tokens that arrived in the warmup of {scenario.warmup}."
        )
    if summary["unfinished"]:
        how = (
            "Nothing was left to happen"
            if records.end is None
            else f"The run stopped at {humanize(records.end / SECOND)}"
        )
        notes.append(
            f"{how}, with {summary['unfinished']:,} unfinished; the duration percentiles leave them out."
        )
    return notes
