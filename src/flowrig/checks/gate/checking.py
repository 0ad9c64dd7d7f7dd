"""Tests one scenario file against its expectations, and against its baseline if it has one."""

import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from flowrig.checks.gate.baselines import Baseline, read_baseline, write_baseline
from flowrig.checks.gate.conditions import under_saved_conditions
from flowrig.checks.gate.discovery import baseline_beside, orphans_beside, refuse_baseline
from flowrig.checks.gate.file_report import Check, FileReport
from flowrig.checks.gate.sizing import FEWEST_RUNS, enough_runs, too_tight
from flowrig.checks.gate.tolerances import Tolerance, hides_losses, judge_unguarded_losses
from flowrig.clients.functions import Clients, client_options, with_clients
from flowrig.core.errors import FlowrigError, InputError, Problem, ScenarioError, quote, suggest
from flowrig.core.text import printable
from flowrig.experiments.execution.workers import Workers
from flowrig.experiments.judging import Judgement, judge_sample, unless_inconclusive
from flowrig.experiments.measuring import FigureName, Sample, measure, names_of, seeds_for
from flowrig.experiments.replications import Replications
from flowrig.render.changes import changed_settings
from flowrig.render.tables import seeds_in_words
from flowrig.results.result import Result
from flowrig.runner import run
from flowrig.scenario.keys import mask_change, without_keys
from flowrig.scenario.loading import load
from flowrig.scenario.model import Scenario
from flowrig.scenario.process_record import process_changes

_SAVED_CONDITIONS: Final = "against the saved arrivals and targets"


@dataclass(frozen=True)
class GateOptions:
    """The options of `flowrig test`."""

    changes: Mapping[str, object] = field(default_factory=dict)
    change_words: Sequence[str] = ()
    """The changes as they were typed, for the commands that reproduce a failure."""
    seed: int | None = None
    runs: int | None = None
    baseline: Path | None = None
    no_worse_by: Mapping[str, str] = field(default_factory=dict)
    save_baseline: bool = False
    clients: Clients | None = None
    """The user's own functions. Each file takes those for the steps that it has."""


def check_clients(files: Sequence[Path], clients: Clients | None) -> None:
    """Raise InputError if a function is for a step that no file has, since it would never be tested."""
    steps: list[str] = []
    for file in files if clients else ():
        try:
            steps += load(file).endpoints
        except InputError:
            return  # the file's own test reports it
    for step in clients or ():
        if step not in steps:
            raise InputError(
                f"no scenario has an endpoint step {quote(step)} for a client; {suggest(step, steps)}"
            )


def check_file(file: Path, options: GateOptions, workers: Workers) -> FileReport:
    """Test a scenario file. A mistake in it is returned as the report's `error`, not raised."""
    report, began = FileReport(file), time.perf_counter()
    try:
        _check(report, options, workers)
    except FlowrigError as error:
        is_placed = isinstance(error, InputError) and error.problems[0].file  # a --set has no file
        report.error, report.checks = str(error) if is_placed else f"{file}: {error}", []
    report.seconds = time.perf_counter() - began
    workers.bar.clear()
    return report


class _Runs:
    """The runs of one scenario. Each seed is run once, however often it is asked for."""

    def __init__(self, scenario: Scenario, tolerances: list[Tolerance], workers: Workers) -> None:
        self.scenario, self.workers = scenario, workers
        guarded = [name for each in tolerances for name in (each.name, *_traffic(scenario, each))]
        self.names = names_of(scenario, more=guarded)
        self._done = Sample({})
        self._latest: Result | None = None

    def sample(self, seeds: Sequence[int]) -> Sample:
        missing = [seed for seed in seeds if seed not in self._done.runs]
        self._done = Sample(
            {**self._done.runs, **measure(self.scenario, missing, self.names, self.workers).runs}
        )
        return self._done.only(seeds)

    def story(self, judgement: Judgement) -> tuple[int, str] | None:
        from flowrig.checks.gate.stories import story_about  # brings in pandas

        if self._latest is None or self._latest.seed != judgement.seed:
            self._latest = run(self.scenario, seed=judgement.seed)
        return story_about(self._latest, judgement.name)


def _check(report: FileReport, options: GateOptions, workers: Workers) -> None:
    refuse_baseline(report.file)
    written = load(report.file)
    written = written.replace(options.changes) if options.changes else written
    written = with_clients(written, options.clients and options.clients.for_steps_of(written))
    scenario = written.with_seed(options.seed)
    place = options.baseline or baseline_beside(report.file)
    is_wanted = bool(options.baseline or options.no_worse_by) and not options.save_baseline
    baseline = read_baseline(place) if is_wanted or place.exists() or place.is_symlink() else None
    report.notes += _orphans(report.file, scenario, place, is_guarded=bool(baseline or options.save_baseline))
    if baseline and not options.save_baseline:
        baseline.check_clients(scenario)
    tolerances = _tolerances(scenario, baseline, options, place)
    runs = _Runs(scenario, tolerances, workers)
    report.seeds = seeds_for(scenario, options.runs)
    sample = runs.sample(report.seeds)
    judgements = judge_sample(scenario, sample)
    report.notes += _left_out(scenario, sample)
    if len(report.seeds) > 1:
        report.figures = Replications(scenario, sample).grid()
    if baseline:
        report.changed = list(_changed(written, baseline))
    known = [str(line) for line in scenario.expect if line.is_known_failure]
    for mended in (each.claim for each in judgements if each and each.claim in known):
        report.notes.append(f"{mended} holds now. Remove its (known failure), so that it is guarded.")
    if options.save_baseline and not all(each or each.claim in known for each in judgements):
        report.notes.append(
            f"{place} is not saved, since an expectation fails; mend it, or add (known failure) to its line."
        )
    elif options.save_baseline:
        saved = enough_runs(scenario, tolerances, runs.sample, options.runs)
        write_baseline(place, written, saved, runs.names, tolerances)
        report.notes += [f"Saved {place} ({seeds_in_words(saved.seeds)}).", *too_tight(tolerances, saved)]
    elif baseline:
        report.baseline = place
        report.notes += _compared_with(place, baseline)
        judgements += _judge_tolerances(runs, baseline, tolerances)
    else:
        report.notes.append("It has no baseline, so only its expectations are checked.")
    report.checks = [
        Check(each, is_known_failure=not each)
        if each or each.claim in known
        else Check(each, _details(report, options, runs, each))
        for each in judgements
    ]
    if baseline and not options.save_baseline:
        report.checks += _check_saved_conditions(report, options, runs, baseline, tolerances)


def _orphans(file: Path, scenario: Scenario, place: Path, *, is_guarded: bool) -> Iterator[str]:
    """Yield a note for each baseline nearby without a scenario, or raise if it seems to be this one's."""
    for orphan in orphans_beside(file):
        if orphan.resolve() == place.resolve():
            continue
        saved = None
        with suppress(InputError):
            saved = None if is_guarded else read_baseline(orphan).scenario
        if saved and saved.steps.keys() == scenario.steps.keys():
            message = f"has lost its scenario, and has the steps of {file.name}; rename it to {place.name}"
            raise InputError(Problem(f"{message}, or delete it", file=str(orphan)))
        yield f"The baseline {orphan} has no scenario beside it, so it guards nothing; rename or delete it."


def _changed(scenario: Scenario, baseline: Baseline) -> Iterator[str]:
    if baseline.scenario:
        yield from process_changes(baseline.scenario.process, scenario.process)
        for path, was, now in changed_settings(baseline.scenario, without_keys(scenario)):
            yield f"{path}: {was} -> {now}"
    for file in baseline.changed_files():
        yield f"{file.name}: the file's contents"


def _compared_with(place: Path, baseline: Baseline) -> Iterator[str]:
    yield f"Compared with {place} ({seeds_in_words(baseline.sample.seeds)})."
    if not baseline.is_paired:
        yield (
            "That baseline has format 1: it keeps no scenario, and its runs had other random draws, so only "
            "a change that chance cannot explain fails. Save it again, for a sharper test."
        )


def _traffic(scenario: Scenario, tolerance: Tolerance) -> list[FigureName]:
    """Return the token counts on which a tolerance's figure depends."""
    scope, sources = tolerance.name.scope, scenario.source_names
    scopes = [scope] if scope else sources if len(sources) > 1 else []
    return [FigureName(each, "tokens") for each in (None, *scopes)]


def _judge_tolerances(runs: _Runs, baseline: Baseline, tolerances: list[Tolerance]) -> list[Judgement]:
    # On the baseline's own seeds, whatever the scenario's are by now, so that the runs pair up.
    seeds, paired = baseline.sample.seeds, baseline.is_paired
    again = runs.sample(seeds if paired else range(seeds[0], seeds[0] + max(len(seeds), FEWEST_RUNS)))
    judgements = [
        each.judge(baseline.sample, again, _traffic(runs.scenario, each), paired=paired)
        for each in tolerances
    ]
    if hides_losses(baseline.sample, again, tolerances, paired=paired):
        judgements = [unless_inconclusive(each, again) for each in judgements]
    guarded = [each.name.figure for each in tolerances]
    guarded += [line.figure for line in runs.scenario.expect if not line.is_known_failure]
    # Beside a failure it would add nothing, and other traffic is one.
    losses = (
        judge_unguarded_losses(baseline.sample, again, guarded, paired=paired) if all(judgements) else None
    )
    return judgements if losses is None else [*judgements, losses]


def _check_saved_conditions(
    report: FileReport, options: GateOptions, runs: _Runs, baseline: Baseline, tolerances: list[Tolerance]
) -> list[Check]:
    try:
        scenario = under_saved_conditions(runs.scenario, baseline)
    except ScenarioError as error:
        finding = (
            f"they cannot be tried: {error.problems[0].message}; if you accept that, save the baseline again"
        )
        claim = f"the changed settings hold {_SAVED_CONDITIONS}"
        return [Check(Judgement(claim, tolerances[0].name, "fail", finding, runs.scenario.seed))]
    if scenario is None:
        return []
    runs = _Runs(scenario, tolerances, runs.workers)
    judgements = judge_sample(scenario, runs.sample(report.seeds)) if scenario.expect else []
    return [
        Check(
            replace(each, claim=f"{each.claim}, {_SAVED_CONDITIONS}"),
            "" if each else _details(report, options, runs, each, is_the_file=False),
        )
        for each in [*judgements, *_judge_tolerances(runs, baseline, tolerances)]
    ]


def _left_out(scenario: Scenario, sample: Sample) -> Iterator[str]:
    if scenario.warmup:
        yield f"The figures leave out tokens that arrived in the warmup of {scenario.warmup}."
    if unfinished := int(max(sample.values(FigureName(None, "unfinished")))):
        yield f"A run ended with {unfinished:,} unfinished, which count as neither errored nor expired."


def _tolerances(
    scenario: Scenario, baseline: Baseline | None, options: GateOptions, place: Path
) -> list[Tolerance]:
    """Return the baseline's tolerances, overridden by the command's. There must be something to judge."""
    by_name = {each.name: each for each in baseline.tolerances(scenario)} if baseline else {}
    for name, amount in options.no_worse_by.items():
        with InputError.about(f"--no-worse-by {name}", scenario.file):
            tolerance = Tolerance.parse(name, amount, scenario)
        by_name[tolerance.name] = tolerance
    if not by_name and (baseline or options.save_baseline):
        message = "with no tolerance a baseline guards nothing; add one, like --no-worse-by errored=0"
        raise InputError(Problem(message, "no_worse_by", str(place)))
    if not by_name and not scenario.expect:
        message = "nothing is expected, so nothing would be tested; add a line like expect: [errored == 0]"
        raise InputError(Problem(message, "expect", scenario.file, scenario.problem(("expect",), "").line))
    if baseline and not options.save_baseline:
        for each in by_name:
            baseline.check_has(each)
    return list(by_name.values())


def _details(
    report: FileReport, options: GateOptions, runs: _Runs, judgement: Judgement, *, is_the_file: bool = True
) -> str:
    """Return the commands that reproduce a failure, and a token's story."""
    story = runs.story(judgement)
    changes = [
        word for change in options.change_words for word in ("--set", mask_change(change, runs.scenario))
    ]
    changes += client_options(runs.scenario)
    test, one = (["flowrig", command, report.file.as_posix(), *changes] for command in ("test", "run"))
    for option, value in [
        ("--seed", options.seed),
        ("--runs", options.runs),
        ("--baseline", options.baseline),
    ]:
        test += [] if value is None else [option, str(value)]
    if not options.save_baseline:
        test += [word for pair in options.no_worse_by.items() for word in ("--no-worse-by", "=".join(pair))]
    one += ["--seed", str(judgement.seed), *(["--explain", str(story[0])] if story else [])]
    lines = [f"Reproduce: {printable(shlex.join(test))}"]
    if is_the_file:
        lines.append(f"The run with seed {judgement.seed}: {printable(shlex.join(one))}")
    return "\n".join([*lines, story[1]] if story else lines)
