"""Questetra's Receive Task (HTTP): which requests it accepts, and what they do to the token's data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hmac import compare_digest
from typing import Final, Literal, NamedTuple

from flowrig.core.errors import quote
from flowrig.rules.questetra.items import Data, DiscussionItem, Item, values_in

ID_PARAMETER: Final = "processInstanceId"
KEY_PARAMETER: Final = "key"
SAVE_ONLY_PARAMETER: Final = "saveOnly"
TITLE_PARAMETER: Final = "title"
OWN_PARAMETERS: Final = (ID_PARAMETER, KEY_PARAMETER, SAVE_ONLY_PARAMETER, TITLE_PARAMETER)
API_KEY: Final = re.compile("[A-Za-z0-9]{0,100}")

RECEIVE_PATH: Final = "/System/ReceiveTask/HttpPost/{app}/{node}/receive"
OLD_RECEIVE_PATH: Final = "/System/Event/IntermediateMessage/{app}/{node}/receive"
START_PATH: Final = "/System/Event/MessageStart/{app}/{node}/start"

Parameters = Mapping[str, Sequence[str]]
Presence = Literal["waiting", "early", "late", "unknown"]
REASONS: Final = ("accepted", "saved", "early", "late", "invalid", "bad_key", "unknown", "buffered")

_TITLE: Final = Item.model_construct(type="string")


class ErrorEntry(NamedTuple):
    """One entry of the error response: the parameter or the kind of error, and what is wrong."""

    key: str
    detail: str


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer to a request, with the reason that the `callbacks` table shows for it."""

    reason: str
    status: int
    errors: tuple[ErrorEntry, ...] = ()


@dataclass(frozen=True, slots=True)
class Form:
    """A request's parameters after each has been checked by itself."""

    values: Data
    save_only: bool
    errors: tuple[ErrorEntry, ...]
    left_out: tuple[str, ...]
    """The required items that the token's stored data must supply."""


ACCEPTED: Final = Decision("accepted", 200)
SAVED: Final = Decision("saved", 200)
BUFFERED: Final = Decision("buffered", 200)
BAD_KEY: Final = Decision("bad_key", 400, (ErrorEntry("InvalidKey", "the API key is wrong or missing"),))
NO_SUCH_APP: Final = ErrorEntry("ProcessModelNotFound", "there is no app with this number")
NO_SUCH_NODE: Final = ErrorEntry("NodeNotFound", "the app has no node of this kind with this number")
_NO_SUCH_TOKEN: Final = ErrorEntry("ProcessInstanceNotFound", f"{ID_PARAMETER} is missing or names no token")
_ABSENT: Final = {
    "early": Decision("early", 400, (ErrorEntry("TokenNotWaiting", "the token has not reached this step"),)),
    "late": Decision("late", 400, (ErrorEntry("TokenNotWaiting", "the token has left this step"),)),
    "unknown": Decision("unknown", 400, (_NO_SUCH_TOKEN,)),
}


def key_fits(api_key: str, given: str | None) -> bool:
    """Return whether a request has the task's API key. A task without a key accepts any request."""
    return not api_key or compare_digest(api_key.encode(), (given or "").encode(errors="replace"))


def token_number(text: str) -> int:
    """Return the token that a `processInstanceId` or a task ID names, or 0 if the text is no number."""
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0


class ReceiveTask:
    """Checks the requests to one receive task, in this order: the key, the token, the data."""

    def __init__(self, items: Mapping[str, Item]) -> None:
        self._items = {TITLE_PARAMETER: _TITLE, **items}
        self._required = [name for name, item in items.items() if item.required]
        self._threads = [name for name, item in items.items() if isinstance(item, DiscussionItem)]

    def read(self, parameters: Parameters) -> Form:
        """Check each parameter against its item. This needs no token, so a fixed form is read once."""
        values, errors, save_only = {}, [], False
        for name, given in parameters.items():
            try:
                if name == SAVE_ONLY_PARAMETER:
                    save_only = _is_true(given)
                elif name in self._items:
                    values[name] = self._items[name].read(given)
                elif name not in OWN_PARAMETERS:
                    errors.append(ErrorEntry("InvalidParameter", f"{quote(name)} is not an editable item"))
            except ValueError as error:
                errors.append(ErrorEntry(name, str(error)))
        required = () if save_only else self._required
        errors += [_required(name) for name in required if name in values and not values[name]]
        left_out = tuple(name for name in required if name not in parameters)
        return Form(values, save_only, tuple(errors), left_out)

    def judge(self, has_key: bool, presence: Presence, form: Form, stored: Data) -> Decision:
        """Return the answer to a request, given where its token is and the data that the token has."""
        if not has_key:
            return BAD_KEY
        if presence != "waiting":
            return _ABSENT[presence]
        errors = form.errors
        if form.left_out:
            errors += tuple(_required(name) for name in form.left_out if not stored.get(name))
        if errors:
            return Decision("invalid", 400, errors)
        return SAVED if form.save_only else ACCEPTED

    def store(self, form: Form, stored: Data) -> Data:
        """Return the token's data after a request that was accepted or saved."""
        data = {**stored, **form.values}
        for name in self._threads:
            if name in form.values:
                data[name] = (*values_in(stored.get(name, "")), *values_in(form.values[name]))
        return data


def _required(name: str) -> ErrorEntry:
    return ErrorEntry(name, "is required")


def _is_true(given: Sequence[str]) -> bool:
    text = ",".join(given).lower()
    if text not in ("true", "false", ""):
        raise ValueError(f"must be true or false, not {quote(text)}")
    return text == "true"
