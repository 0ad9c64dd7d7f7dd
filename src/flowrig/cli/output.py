"""Printing and saving a run's result, and the options that say how."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from flowrig.cli.common import INTERRUPTED
from flowrig.cli.console import echo, echo_verdicts
from flowrig.cli.signals import uninterrupted
from flowrig.core.errors import InputError, Problem, ResultError
from flowrig.core.outputs import check_distinct, check_not_input

if TYPE_CHECKING:
    from flowrig.results.replay import Replay
    from flowrig.results.result import Result

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Save the tables, the figures and the scenario as it ran.")
]
Csv = Annotated[bool, typer.Option("--csv", help="With --out: save the tables as CSV too.")]
Har = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the calls and callbacks as HAR.")]
AsJson = Annotated[
    bool, typer.Option("--json", help="Print the figures alone as JSON, with a what-if's ranges.")
]
Explain = Annotated[
    list[int] | None, typer.Option(metavar="TOKEN", help="Explain what happened to this token. Repeatable.")
]


@dataclass(frozen=True)
class Output:
    """What to print and save of a result. With `as_json`, all but the figures goes to standard error."""

    out: Path | None
    csv: bool = False
    har: Path | None = None
    as_json: bool = False
    explain: Sequence[int] = ()
    journal: Path | None = None
    """The journal of a live run, which is removed once the result is saved."""

    def __post_init__(self) -> None:
        if self.csv and self.out is None:
            raise InputError(Problem("there is nowhere to save; add --out DIR", "--csv"))
        self.protect(())

    def protect(self, inputs: Iterable[Path | str | None]) -> None:
        """Raise ResultError, before the run, if saving would replace one of these files or a foreign one."""
        inputs = list(inputs)
        if self.har:
            from flowrig.wire.har import HAR

            HAR.check(self.har, inputs=inputs)
        if self.out:
            from flowrig.results.storage import check_folder, files_of_any_save

            saved = files_of_any_save(self.out)
            check_not_input(saved, inputs)
            check_distinct(self.out, *saved, self.har)
            check_folder(self.out, csv=self.csv)

    def give(self, result: "Result") -> None:
        """Save the result and then print it, so that no trouble with the printing can lose it."""
        with uninterrupted():
            saved, problems = self._save(result)
            if self.journal and not problems:
                self.journal.unlink(missing_ok=True)
        self._show(result)
        for place in saved:
            echo(f"\nSaved to {place}", err=self.as_json)
        if problems:
            raise ResultError(*problems)
        for token in self.explain:
            echo(f"\n{result.explain(token)}", err=self.as_json)

    def _save(self, result: "Result") -> tuple[list[Path], list[Problem]]:
        """Try each place, whatever becomes of the other."""
        saved, problems = [], list[Problem]()
        for place, save in [
            (self.out, partial(result.save, csv=self.csv)),
            (self.har, partial(_har, result)),
        ]:
            try:
                if place:
                    save(place)
                    saved.append(place)
            except ResultError as error:
                problems += error.problems
        return saved, problems

    def _show(self, result: "Result") -> None:
        from flowrig.results.summary import without_nan

        if not self.as_json:
            echo_verdicts(repr(result))
            return
        figures: dict[str, object] = dict(without_nan(result.summary))
        if getattr(result, "kind", None) == "what if":  # importing Replay would load pandas for every run
            ranges = cast("Replay", result).ranges.items()
            figures["ranges"] = {name: None if isnan(low) else [low, high] for name, (low, high) in ranges}
        echo(json.dumps(figures, indent=2))
        for line in [
            *result.warnings,
            *result.notes,
            *(verdict for verdict in result.verdicts if not verdict),
        ]:
            echo(line, err=True)


def _har(result: "Result", file: Path) -> None:
    from flowrig.wire.har import write_har

    write_har(result, file)


def exit_for(result: "Result") -> typer.Exit:
    """Return the exit for a result: 0 if it passed, 1 if it failed, and 130 if it was stopped."""
    return typer.Exit(INTERRUPTED if result.stopped else 0 if result.passed else 1)
