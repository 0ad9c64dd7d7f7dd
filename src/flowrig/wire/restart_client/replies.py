"""Reading the restart API's replies, whose shapes Oracle documents only in part."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

import httpx

from flowrig.rules.oracle_health import NOT_RESTARTABLE, WITH_ERRORS, WITHOUT_ERRORS
from flowrig.wire.restart_client.report import ERRORED, RESTARTED, SUCCEEDED

_LONGEST_DETAIL: Final = 200
_BATCH_IN_A_LINK: Final = re.compile(r"/taskrestartbatches/([\w-]{1,100})/status/?(?:[?#]|$)", re.ASCII)


def content_of(response: httpx.Response) -> dict[str, Any]:
    """Return a response's JSON object, or an empty one if its body is anything else."""
    try:
        content = response.json()
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def batch_named_by(response: httpx.Response) -> str | None:
    """Return the batch's ID from the self link, or else from the Location header."""
    links = [
        link.get("href") for link in _entries(content_of(response), "links") if link.get("rel") == "self"
    ]
    found = (_BATCH_IN_A_LINK.search(str(link)) for link in [*links, response.headers.get("Location")])
    return next((match[1] for match in found if match), None)


def is_about_ids(refusal: httpx.Response) -> bool:
    """Return whether a request was refused because some of its tasks cannot be restarted."""
    return refusal.status_code == 422 and NOT_RESTARTABLE in refusal.text


def ids_named_by(refusal: httpx.Response, ids: Iterable[str]) -> list[str]:
    """Return the IDs that a refusal names.

    Only the sentence about errored tasks is searched, or a status such as 422 could pass for an ID.
    """
    texts = _texts_in(content) if (content := content_of(refusal)) else [refusal.text]
    sentences = " ".join(text for text in texts if "errored" in text.lower())
    words = {word.rstrip(".") for word in re.findall(r"""[^\s,;\[\]{}()<>"']+""", sentences)}
    return [task for task in ids if task in words]


def endings(status: dict[str, Any], ids: Iterable[str]) -> dict[str, tuple[str, str | None]]:
    """Return each task's outcome and detail, from the status of a batch that has ended."""
    entries = _entries(status, "tasks") or _entries(status, "messagesList")
    said = {str(each.get("id")): each.get("extraInfo") or each.get("message") for each in entries}
    failed = {task: (ERRORED, one_line(said[task] or "")) for task in ids if task in said}
    verdict = str(status.get("status")).lower()
    if verdict == WITHOUT_ERRORS.lower():
        return dict.fromkeys(ids, (SUCCEEDED, None))
    if verdict == WITH_ERRORS.lower() and failed and len(failed) == len(said):
        return {task: failed.get(task, (SUCCEEDED, None)) for task in ids}
    unclear = (
        RESTARTED,
        f"its batch ended as {one_line(status.get('status'))}, without saying which tasks failed",
    )
    return {task: failed.get(task, unclear) for task in ids}


def one_line(text: object) -> str:
    """Return a server's text as one short, printable line for a table on a terminal."""
    words = "".join(c if c.isprintable() else " " for c in str(text)[: 4 * _LONGEST_DETAIL]).split()
    return " ".join(words)[:_LONGEST_DETAIL]


def _entries(content: dict[str, Any], name: str) -> list[dict[str, Any]]:
    entries = content.get(name)
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def _texts_in(content: object) -> Iterator[str]:
    left = [content]
    while left:
        if isinstance(each := left.pop(), str):
            yield each
        elif isinstance(each, dict | list):
            left += each.values() if isinstance(each, dict) else each
