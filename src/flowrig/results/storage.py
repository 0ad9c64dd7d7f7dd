"""A result as a folder: Parquet tables, `summary.json`, and the scenario with its defaults written out.

A replay adds its back-test, and the tables and the scenario of the recorded side as `recorded.*`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Final

import pandas as pd
import pyarrow as pa

from flowrig.core.csv_export import as_inert_text
from flowrig.core.dtypes import TEXT
from flowrig.core.errors import Problem, ResultError
from flowrig.core.files import check_writable, current, replacing_files
from flowrig.core.outputs import check_not_input
from flowrig.results.causes import Setback
from flowrig.results.contents import RESPONSES, TABLES
from flowrig.results.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    Manifest,
    RunFacts,
    StoredReplay,
    StoredRun,
    read_manifest,
)
from flowrig.results.migration import from_format_1
from flowrig.results.replay import Replay
from flowrig.results.responses import responses_table
from flowrig.results.result import Result
from flowrig.results.summary import Summary
from flowrig.scenario.document import read_yaml
from flowrig.scenario.inputs import input_files
from flowrig.scenario.keys import without_keys
from flowrig.scenario.model import Scenario

_SCENARIO: Final = "scenario.yaml"
_RECORDED: Final = "recorded."
_BACKTEST: Final = "backtest"
_ANY_TABLE: Final = (*TABLES, RESPONSES, _BACKTEST, *(_RECORDED + name for name in TABLES))


@dataclass(frozen=True)
class SavedContents:
    """The tables and figures that were read from a folder."""

    stored: StoredRun
    tables: Mapping[str, pd.DataFrame]

    @property
    def scopes(self) -> list[str]:
        """The names of the sources and steps."""
        return list(self.stored.by_scope)

    @property
    def setbacks(self) -> tuple[Setback, ...]:
        """Where, when and why tokens did not complete. A result of format 1 does not say."""
        return self.stored.setbacks

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the saved tables."""
        return self.tables[name]

    def figures(self, scope: str | None) -> Summary:
        """Return the saved figures of the whole run, or of one source or step."""
        return self.stored.figures(scope)


def write_folder(folder: Path, result: Result, *, csv: bool) -> None:
    """Save a result, so that an interruption leaves either the earlier save or this one, whole."""
    if not isinstance(result.contents, SavedContents):  # what was read from a folder may be saved to it again
        check_not_input(files_of_any_save(folder), input_files(result.scenario))
    tables, scenarios = _parts_of(result)
    files = [MANIFEST, *scenarios, *(name + suffix for name in tables for suffix in _suffixes(csv=csv))]
    manifest = Manifest(
        flowrig_result=FORMAT_VERSION,
        files=files,
        replay=StoredReplay.of(result) if isinstance(result, Replay) else None,
        **dict(StoredRun.of(result)),
    )
    try:
        earlier = _files_of_earlier_save(folder, files)
        with replacing_files(folder) as staging:
            for name, table in tables.items():
                table.to_parquet(staging / f"{name}.parquet", index=False)
                if csv:
                    as_inert_text(table).to_csv(staging / f"{name}.csv", index=False)
            for name, scenario in scenarios.items():
                resolved = without_keys(scenario).to_yaml(defaults=True, folder=folder)
                (staging / name).write_text(resolved, "utf-8")
            (staging / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
        # A manifest is only a file, so what it lists beyond a save's own names is never removed.
        for stale in earlier.intersection(_any_files(csv=True)).difference(files):
            (folder / stale).unlink(missing_ok=True)
    except OSError as error:
        raise ResultError(Problem(f"cannot save here: {error.strerror or error}", file=str(folder))) from None


def files_of_any_save(folder: Path) -> list[Path]:
    """Return every file that a save to this folder may write or remove."""
    return [folder / name for name in _any_files(csv=True)]


def check_folder(folder: Path, *, csv: bool = False) -> None:
    """Raise now the error that saving to this folder would raise after the run."""
    check_writable(folder, is_folder=True)
    _files_of_earlier_save(folder, _any_files(csv=csv))


def _parts_of(result: Result) -> tuple[dict[str, pd.DataFrame], dict[str, Scenario]]:
    """Return the tables by their names, and the scenarios by their files."""
    tables, scenarios = {name: result.contents.table(name) for name in TABLES}, {_SCENARIO: result.scenario}
    if not result.responses.empty:
        tables[RESPONSES] = result.responses
    if isinstance(result, Replay) and result.has_backtest:
        tables[_BACKTEST] = result.backtest
    if isinstance(result, Replay) and result.recorded:
        tables |= {_RECORDED + name: result.recorded.contents.table(name) for name in TABLES}
        scenarios[_RECORDED + _SCENARIO] = result.recorded.scenario
    return tables, scenarios


def _suffixes(*, csv: bool) -> tuple[str, ...]:
    return (".parquet", ".csv") if csv else (".parquet",)


def _any_files(*, csv: bool) -> list[str]:
    tables = (name + suffix for name in _ANY_TABLE for suffix in _suffixes(csv=csv))
    return [MANIFEST, _SCENARIO, _RECORDED + _SCENARIO, *tables]


def _files_of_earlier_save(folder: Path, files: list[str]) -> set[str]:
    """Return the files that an earlier save wrote, which are the only ones that may be replaced."""
    try:
        earlier = set(read_manifest(folder).files)
    except ResultError:
        earlier = set()
    if others := [name for name in files if name not in earlier and (folder / name).exists()]:
        message = f"holds {', '.join(others)}, which no save by this flowrig wrote; choose another folder"
        raise ResultError(Problem(message, file=str(folder)))
    return earlier


def read_folder(folder: Path) -> Result:
    """Return the result that a folder holds, which is a `Replay` if one was saved."""
    manifest = read_manifest(folder)
    result = _read_run(folder, manifest, manifest)
    if (replay := manifest.replay) is None:
        return result
    recorded = _read_run(folder, manifest, replay.recorded, _RECORDED) if replay.recorded else None
    has_backtest = f"{_BACKTEST}.parquet" in manifest.files
    backtest = _read_table(folder, _BACKTEST, UTC) if has_backtest else None
    return replay.around(result, recorded, backtest)


def _read_run(folder: Path, manifest: Manifest, stored: StoredRun, prefix: str = "") -> Result:
    with _reading(folder, prefix + _SCENARIO) as file:
        document = read_yaml(file.read_bytes(), str(file), folder.absolute(), largest=None)
        scenario = Scenario.from_document(document, files_must_exist=False)
    names = [name for name in TABLES if manifest.flowrig_result > 1 or name != "episodes"]
    tables = {name: _read_table(folder, prefix + name, scenario.zone) for name in names}
    has_responses = f"{prefix}{RESPONSES}.parquet" in manifest.files
    tables[RESPONSES] = (
        _read_table(folder, RESPONSES, scenario.zone) if has_responses else responses_table([])
    )
    if manifest.flowrig_result == 1:
        tables = from_format_1(tables, scenario)
    result = Result(scenario, SavedContents(stored, tables))
    vars(result).update({name: getattr(stored, name) for name in RunFacts.model_fields})
    return result


def _read_table(folder: Path, name: str, zone: tzinfo) -> pd.DataFrame:
    with _reading(folder, f"{name}.parquet") as file:
        table = pd.read_parquet(file)
    table = table.astype(dict.fromkeys(table.select_dtypes(["string", "object"]), TEXT))
    moments = table.select_dtypes("datetimetz")
    return table.assign(**{str(each): moments[each].dt.tz_convert(zone) for each in moments})


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[Path]:
    file = current(folder, name)
    try:
        yield file
    except (OSError, pa.ArrowException) as error:
        raise ResultError(Problem(f"cannot be read: {error}", file=str(file))) from None
