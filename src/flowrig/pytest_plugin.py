"""Collects scenario files as pytest tests, and provides fixtures.

Every pytest run loads this module, whatever its version. So it imports flowrig late, and uses what
is new in pytest only once `flowrig_scenarios` is set.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatch
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import pytest

if TYPE_CHECKING:
    from flowrig.clients.functions import Clients
    from flowrig.results.result import Result
    from flowrig.scenario.loading import ScenarioLike
    from flowrig.scenario.model import Scenario
    from flowrig.wire.stand_in.stand_in import StandIn

_INI: Final = "flowrig_scenarios"
_CLIENTS: Final = "flowrig_clients"
_COLLECTION: Final = "flowrig-collection"


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare the `flowrig_scenarios` and `flowrig_clients` settings."""
    parser.addini(_CLIENTS, "Your own code for steps of those scenarios, like submit=shop:send.", type="args")
    parser.addini(_INI, "Scenario files, folders or patterns to test, from the root folder.", type="args")


def pytest_configure(config: pytest.Config) -> None:
    """Declare the marker, and collect scenario files if any are asked for."""
    config.addinivalue_line("markers", "flowrig: a scenario file that is collected as a test")
    if not config.getini(_INI):
        return
    if not hasattr(config, "args_source"):
        raise pytest.UsageError(f"{_INI} needs pytest 7.2 or later; upgrade pytest, or run flowrig test")
    config.pluginmanager.register(_ScenarioCollection(config), _COLLECTION)


def _scenario_files(config: pytest.Config) -> list[Path]:
    from flowrig.checks.gate.discovery import find_scenarios
    from flowrig.core.errors import InputError

    paths = []
    for pattern in config.getini(_INI):
        matches = glob(pattern, root_dir=config.rootpath, recursive=True)  # noqa: PTH207 - may be absolute
        if not (found := sorted(Path(os.path.normpath(config.rootpath / match)) for match in matches)):
            raise pytest.UsageError(f"{_INI}: nothing in {config.rootpath} matches {pattern}")
        paths += found
    try:
        return find_scenarios(paths)
    except InputError as error:
        raise pytest.UsageError(f"{_INI}: {error}") from None


class _ScenarioCollection:
    """The hooks that collect scenario files. An older pytest would refuse their arguments."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._files = config, dict.fromkeys(_scenario_files(config))
        self._clients: Clients | None = None

    def clients(self) -> Clients:
        """Return the functions of `flowrig_clients`. They are checked once, since that loads every file."""
        from flowrig.checks.gate.checking import check_clients
        from flowrig.clients.functions import Clients
        from flowrig.core.errors import InputError

        if self._clients is None:
            try:
                clients = Clients.parse(self._config.getini(_CLIENTS), self._config.rootpath)
                check_clients(list(self._files), clients)
            except InputError as error:
                raise pytest.fail.Exception(f"{_CLIENTS}: {error}", pytrace=False) from None
            self._clients = clients
        return self._clients

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        return ScenarioFile.from_parent(parent, path=file_path) if file_path in self._files else None

    @pytest.hookimpl(tryfirst=True)  # before -k and -m deselect
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Add the files that pytest passed over, as it does under `build/` and outside the root."""
        config, found = session.config, {item.path for item in items}
        for file in self._files:
            if file not in found and _is_asked_for(config, file):
                name = Path(os.path.relpath(file, config.rootpath)).as_posix()
                items += session.genitems(ScenarioFile.from_parent(session, path=file, nodeid=name))


def _is_asked_for(config: pytest.Config, file: Path) -> bool:
    """Return whether the command line takes in a file. Without paths, run from the root, it takes in all."""
    folder = config.invocation_params.dir

    def is_under(paths: list[str]) -> bool:
        return any(file.is_relative_to(os.path.normpath(folder / path)) for path in paths)

    patterns = config.getoption("ignore_glob") or []
    if is_under(config.getoption("ignore") or []) or any(
        fnmatch(str(file), str(folder / p)) for p in patterns
    ):
        return False
    takes_in_root = any(
        config.rootpath.is_relative_to(os.path.normpath(folder / path)) for path in config.args
    )
    return config.args_source == config.ArgsSource.TESTPATHS or takes_in_root or is_under(config.args)


class ScenarioFile(pytest.File):
    """A scenario file, as pytest collects it."""

    def collect(self) -> Iterator[pytest.Item]:
        """Yield the file's one test."""
        # One test for the file, since under xdist a test for each expectation would repeat its runs.
        test = ScenarioTest.from_parent(self, name=self.path.stem)
        test.add_marker("flowrig")
        yield test


class ScenarioTest(pytest.Item):
    """The test of one scenario against its expectations and its baseline."""

    def runtest(self) -> None:
        """Test the file, and fail with the text of `flowrig test`."""
        from flowrig.checks.gate.checking import GateOptions, check_file
        from flowrig.checks.gate.reports import as_text
        from flowrig.experiments.execution.workers import Workers

        file = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        cores_are_shared = hasattr(self.config, "workerinput")  # by xdist
        collection = self.config.pluginmanager.get_plugin(_COLLECTION)
        assert isinstance(collection, _ScenarioCollection)
        with Workers(1 if cores_are_shared else None) as workers:
            report = check_file(file, GateOptions(clients=collection.clients()), workers)
        self.user_properties.append(("baseline", str(report.baseline or "none")))
        if report.passed:
            self.add_report_section("call", "flowrig", as_text(report))
        else:
            pytest.fail(as_text(report), pytrace=False)
        if known := [check.judgement.claim for check in report.checks if check.is_known_failure]:
            pytest.xfail(f"known to fail: {', '.join(known)}")

    def reportinfo(self) -> tuple[Path, int, str]:
        """Return the file, line and title that pytest shows."""
        return self.path, 0, f"scenario {self.name}"


def _load(config: pytest.Config, source: ScenarioLike, changes: Mapping[str, object] | None) -> Scenario:
    from flowrig.scenario.loading import load

    scenario = load(config.rootpath / source if isinstance(source, str | os.PathLike) else source)
    return scenario.replace(changes) if changes else scenario


@pytest.fixture(scope="session")
def flowrig_run(pytestconfig: pytest.Config) -> Callable[..., Result]:
    """Give `run(scenario, changes=None, **options)`: `flowrig.run`, with paths from the root folder."""
    from flowrig import runner

    def run(scenario: ScenarioLike, changes: Mapping[str, object] | None = None, **options: Any) -> Result:
        return runner.run(_load(pytestconfig, scenario, changes), **options)

    return run


@pytest.fixture
def flowrig_stand_in(pytestconfig: pytest.Config) -> Callable[..., StandIn]:
    """Give `make(scenario, changes=None, **options)`: a `flowrig.StandIn`, with paths from the root."""
    from flowrig.wire.stand_in.stand_in import StandIn

    def make(scenario: ScenarioLike, changes: Mapping[str, object] | None = None, **options: Any) -> StandIn:
        return StandIn(_load(pytestconfig, scenario, changes), **options)

    return make
