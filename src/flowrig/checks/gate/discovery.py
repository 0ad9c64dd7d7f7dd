"""Finds the scenario files under some paths, and the baseline of each."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Final

from flowrig.core.errors import InputError, Problem
from flowrig.scenario.inputs import input_files
from flowrig.scenario.loading import load

_SUFFIXES: Final = (".yaml", ".yml")
_BASELINE: Final = ".baseline.yaml"


def baseline_beside(scenario: Path) -> Path:
    """Return the path at which a scenario's baseline is kept by default."""
    return scenario.with_name(scenario.stem + _BASELINE)


def find_scenarios(paths: Iterable[Path]) -> list[Path]:
    """Return the given files, and the scenarios at any depth in the given folders, each once."""
    found: dict[tuple[Path, str], Path] = {}
    for path in paths:
        files = _in_folder(path) if path.is_dir() else [path]
        if not files:
            raise InputError(Problem("holds no scenario; name a folder with .yaml files", file=str(path)))
        for file in files:  # a link to a file counts for itself, since it can have a baseline of its own
            found.setdefault((file.parent.resolve(), file.name), file)
    # A pattern like *.yaml takes in the baselines too.
    baselines = {baseline_beside(file) for file in found.values()}
    return [file for file in found.values() if file not in baselines]


def _in_folder(folder: Path) -> list[Path]:
    files = list(_yaml_files(folder, set()))
    recordings: set[Path] = set()  # a cassette is YAML too
    for file in files:
        with suppress(InputError):  # the caller reports it when it loads the file
            recordings.update(input_files(load(file))[1:])
    return [file for file in files if file.resolve() not in recordings]


def _yaml_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the YAML files that are not hidden, following each linked folder once."""
    seen.add(folder.resolve())
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file=str(folder))) from None
    for entry in entries:
        if entry.is_dir():
            yield from () if entry.resolve() in seen else _yaml_files(entry, seen)
        elif entry.suffix.lower() in _SUFFIXES or not (entry.suffix or entry.exists()):
            yield entry  # a broken link may have led to a folder of scenarios, so it is reported


def orphans_beside(scenario: Path) -> list[Path]:
    """Return the baselines in a scenario's folder that have no scenario file beside them."""
    names = set(glob("*", root_dir=scenario.parent))  # noqa: PTH207 - a Path for each of thousands is slow
    claimed = {
        name.rpartition(".")[0] + _BASELINE
        for name in (scenario.name, *names)
        if name.lower().endswith(_SUFFIXES)
    }
    return [scenario.with_name(name) for name in sorted(names - claimed) if name.endswith(_BASELINE)]


def refuse_baseline(file: Path) -> None:
    """Raise an error for a baseline without a scenario, so that a rename cannot switch it off."""
    if file.name.endswith(_BASELINE):
        own = file.name.removesuffix(_BASELINE)
        message = f"is a baseline, but {own}.yaml is not being tested; name that, or rename or delete this"
        raise InputError(Problem(message, file=str(file)))
