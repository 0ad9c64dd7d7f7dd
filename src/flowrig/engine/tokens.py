"""A token is one process instance, and an execution is one place at which it currently stands.

Every token has a root execution. That waits at a block while the block's scope holds a further execution
for each branch or item, so the executions of a token form a tree.

A run makes millions of these objects, so they are msgspec structs, which are built in C.
"""

from typing import TYPE_CHECKING, Any, Final, TypeVar

from msgspec import Struct

from flowrig.rules.questetra.items import Data
from flowrig.scenario.templates import INDEX

if TYPE_CHECKING:
    from flowrig.engine.steps.base import Behaviour

NEVER: Final = -(2**63)
"""Stands for a moment that has not come. NumPy reads the same bits as NaT."""
NO_VISIT: Final = -1
UNSET: Final[Any] = None
"""The value of a field that is always given one before it is read."""

_StructType = TypeVar("_StructType", bound=type[Struct])


def often_changed(struct: _StructType) -> _StructType:
    """Make a struct's fields as quick to set as plain slots. It must be built with another struct in it.

    msgspec checks at each assignment whether the garbage collector must now track the struct, which makes it
    eight times slower. One that holds another struct is tracked from the start.
    """
    for method in ("__setattr__", "__delattr__"):
        setattr(struct, method, getattr(object, method))
    return struct


class Token(Struct, eq=False):
    """A process instance: its data, and what is known about it as a whole. Moments are microseconds."""

    number: int
    source: int
    arrived: int
    data: Data
    """Tokens share their data, so it is replaced and never changed."""
    restarts: int = 0


@often_changed
class Execution(Struct, eq=False):
    """A token's way through the top-level steps, through one branch, or through the steps for one item."""

    token: Token
    key: int
    """Identifies the token and the item to the random streams. Branches share their parent's."""
    scope: "Scope | None" = None
    index: int = 0
    """The number of its item in the innermost `for_each` step, from 1, or 0 outside any."""
    is_cancelled: bool = False

    # The rest describes its current visit.
    step: "Behaviour" = UNSET
    visit: int = NO_VISIT
    entered: int = NEVER
    deadline: int = NEVER
    work: Any = None
    """What the step keeps for this visit, such as a delivery or the scope of a block."""

    @property
    def data(self) -> Data:
        """What its templates insert: the token's data and, inside a `for_each` step, the index."""
        return {**self.token.data, INDEX: str(self.index)} if self.index else self.token.data


@often_changed
class Scope(Struct, eq=False):
    """One visit to a block, with the executions that it has started. It is the unit of cancellation."""

    owner: Execution
    """The execution that waits at the block."""
    needed: int
    """How many more executions must end before the owner goes on. It is 0 once the block has been left."""
    width: int
    """The product of the counts of the `for_each` steps from the outermost down to this block."""
    running: dict[Execution, None]
    """The executions that have not ended, in the order in which they began."""
    count: int = 0
    """The items of a `for_each` step."""
    started: int = 0
    visits: dict[str, int] | None = None
    """The counts of the steps whose `max_visits` holds for this visit to the block."""

    def start(self, key: int, index: int) -> Execution:
        """Return a new execution that runs in this scope."""
        execution = Execution(self.owner.token, key, self, index)
        self.running[execution] = None
        return execution
