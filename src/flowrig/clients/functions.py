"""The client functions of a run: checking them, importing them by name, and sending them to workers."""

import importlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Final, Self

from flowrig.clients.client_token import WRAP_IT
from flowrig.clients.errors import ClientError
from flowrig.clients.frames import UserCode, name_of
from flowrig.core.errors import Problem, quote, suggest
from flowrig.scenario.model import Scenario

ClientFunction = Callable[[Any], object]
ClientsLike = Mapping[str, ClientFunction | str]
"""For each endpoint step, its function, or that function's name as `module:function`."""

_REPLACED_SETTINGS: Final = ("actions", "timeout", "budget", "breaker")


class Clients(Mapping[str, ClientFunction]):
    """The function for each step. It can be pickled with a job, closures and notebook functions included."""

    def __init__(self, given: ClientsLike) -> None:
        if not isinstance(given, Mapping):
            raise ClientError(Problem('give each function with its step, like {"submit": send}', "clients"))
        self._given = dict(given)
        self._functions = {step: _checked(step, each) for step, each in given.items()}

    @classmethod
    def of(cls, given: ClientsLike) -> Self:
        """Return the clients as this class."""
        return given if isinstance(given, cls) else cls(given)

    @classmethod
    def parse(cls, words: Iterable[str] | None, folder: Path | None = None) -> Self:
        """Read the values of `--client`, which are like `submit=shop.orders:send`.

        Modules are also looked for in `folder`, beside the current one.
        """
        given = {}
        for word in words or ():
            step, equals, name = word.rpartition("=")
            if not equals or step in given:
                problem = f"{step} has two functions" if equals else f"{quote(word)} names no step"
                raise ClientError(Problem(f"{problem}; write it like submit=shop.orders:send", "--client"))
            given[step] = name
        if given and folder:
            _search_in(folder)
        return cls(given)

    def __getitem__(self, step: str) -> ClientFunction:
        return self._functions[step]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    @property
    def names(self) -> dict[str, str]:
        """Each function's name, as `module:function`, by step."""
        return {step: each if isinstance(each, str) else name_of(each) for step, each in self._given.items()}

    def for_steps_of(self, scenario: Scenario) -> Self:
        """Return only the functions whose steps a scenario has."""
        return type(self)({step: each for step, each in self._given.items() if step in scenario.endpoints})

    def as_step(self, step: str) -> Self:
        """Return the only function under another step's name."""
        (only,) = self._given.values()
        return type(self)({step: only})

    def workers(self, asked: int | None) -> int | None:
        """Return the most processes to use on this machine, given how many the user asked for.

        A worker imports a function's module afresh, and misses whatever this process has changed in it. So
        unless the functions were given by name, or workers were asked for, the runs stay in this process.
        """
        if all(isinstance(each, str) for each in self._given.values()):
            return asked
        try:
            return asked if asked is not None and self.__reduce__() else 1
        except ClientError:
            return 1

    def __reduce__(self) -> tuple[Callable[[bytes], "Clients"], tuple[bytes]]:
        import cloudpickle

        from flowrig.clients.leftover_state import ReachableState

        functions = [each for each in self._given.values() if not isinstance(each, str)]
        code = UserCode(functions)
        state = ReachableState(functions, code)  # which takes back what earlier runs left in them
        with ExitStack() as stack:
            for name in state.modules - cloudpickle.list_registry_pickle_by_value() - {"__main__"}:
                if name in sys.modules and code.includes_module(name) and not _can_be_imported(name):
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            try:
                return _unpickled, (cloudpickle.dumps(self._given),)
            except Exception as error:
                advice = 'put it in a module and give its name, like "shop.orders:send"'
                raise ClientError(
                    f"a client function cannot be sent to a worker ({error}); {advice}"
                ) from None


def with_clients(scenario: Scenario, clients: ClientsLike | None) -> Scenario:
    """Return a copy of a scenario whose every run, and every run of a changed copy, uses these functions.

    Such runs are for their figures, so a bug in a function stops them with a ClientError.
    """
    if not clients:
        return scenario
    for step in (clients := Clients.of(clients)):
        scenario.endpoint(step)
    return scenario.with_clients(clients)


def workers_for(scenario: Scenario, asked: int | None, *elsewhere: object) -> int | None:
    """Return the count for the `Workers` of a scenario's runs. `elsewhere` are any executor and cluster."""
    if not isinstance(scenario.clients, Clients) or any(each is not None for each in elsewhere):
        return asked
    return scenario.clients.workers(asked)


def client_options(scenario: Scenario) -> list[str]:
    """Return the `--client` options that give a command the functions that a scenario carries."""
    names = Clients.of(scenario.clients or {}).names
    return [word for step, name in names.items() for word in ("--client", f"{step}={name}")]


def check_varied(scenario: Scenario, paths: Iterable[str]) -> None:
    """Raise ClientError if an experiment would vary a setting that a client function has replaced."""
    for path in paths:
        section, step, setting, *_ = [*str(path).split("."), "", ""]
        if section == "steps" and step in (scenario.clients or ()) and setting in _REPLACED_SETTINGS:
            raise ClientError(
                Problem(f"this has no effect, since your own code makes the calls of {step}", path)
            )


def _can_be_imported(name: str) -> bool:
    """Return whether a new process would find a loaded module. pytest, for one, loads tests by path."""
    path, parts = None, name.split(".")
    for count in range(1, len(parts) + 1):
        if (spec := PathFinder.find_spec(".".join(parts[:count]), path)) is None:
            return False
        path = list(spec.submodule_search_locations or ())
    return True


def _unpickled(content: bytes) -> Clients:
    from flowrig.clients.importing import guarded_import

    return Clients(guarded_import("a client function", lambda: pickle.loads(content)))


def _checked(step: str, given: object) -> ClientFunction:
    function = _imported(given) if isinstance(given, str) else given
    where = f"clients.{step}"
    if not callable(function):
        raise ClientError(Problem(f"a {type(function).__name__} cannot be called; give a function", where))
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        problem = f"{name_of(function)} must take one argument, the token; {WRAP_IT}"
        raise ClientError(Problem(problem, where)) from None
    except ValueError:  # a built-in has no signature
        pass
    return function


def _search_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def _check_not_shadowed(module: str, folder: Path) -> None:
    """Raise ClientError if a folder's module cannot be imported, since another of its name has been."""
    spec, loaded = PathFinder.find_spec(module, [str(folder)]), sys.modules.get(module)
    if loaded and spec and spec.origin:
        file = getattr(loaded, "__file__", None)
        if not file or Path(file).resolve() != Path(spec.origin).resolve():
            message = (
                f"another module named {module} is loaded already ({file or 'built in'}); rename this one"
            )
            raise ClientError(Problem(message, file=spec.origin))


def _imported(name: str) -> object:
    from flowrig.clients.importing import guarded_import

    module, _, path = name.rpartition(":")
    if not module or not path:
        raise ClientError(f"{quote(name)} is not a function's name; write it like shop.orders:send")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    _search_in(folder)
    _check_not_shadowed(module.partition(".")[0], folder)
    found: object = sys.modules.get(module) or guarded_import(module, lambda: importlib.import_module(module))
    for part in path.split("."):
        if not hasattr(found, part):
            known = [each for each in dir(found) if not each.startswith("_")]
            raise ClientError(f"{module} has no {quote(path)}; {suggest(part, known)}")
        found = getattr(found, part)
    return found
