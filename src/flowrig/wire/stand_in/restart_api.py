"""The restart of errored tasks, over HTTP."""

import json
from typing import Any

from flowrig.engine.restart import ErroredTasks
from flowrig.rules.oracle_health import (
    BATCH_PATH,
    IDS_FIELD,
    NO_IDS,
    SINGLE_PATH,
    STATUS_PATH,
    Batch,
    RestartRefusal,
)
from flowrig.rules.questetra.receive import token_number
from flowrig.wire.stand_in.messages import (
    InboundRequest,
    InboundResponse,
    RefusedError,
    as_json,
    as_text,
    route,
)
from flowrig.wire.stand_in.options import BasicAuth


class RestartApi:
    """The routes that restart errored tasks and report on their batches."""

    def __init__(self, tasks: ErroredTasks, root: str, auth: BasicAuth) -> None:
        self._tasks, self.root, self._auth = tasks, root, auth
        self.routes = [
            route("POST", root + BATCH_PATH, self._restart),
            route("POST", root + SINGLE_PATH, self._restart),
            route("GET", root + STATUS_PATH, self._status),
        ]

    def _restart(self, request: InboundRequest, task: str | None = None) -> InboundResponse:
        self._auth.check(request)
        outcome = self._tasks.restart(_ids_in(request) if task is None else [task])
        if isinstance(outcome, RestartRefusal):
            return _unprocessable(outcome)
        link = self._link(request, outcome)
        return as_json(201, _described(outcome, link), {"Location": link})

    def _status(self, request: InboundRequest, batch_id: str) -> InboundResponse:
        self._auth.check(request)
        if not 0 < (number := token_number(batch_id)) <= len(self._tasks.batches):
            return as_text(404, "There is no such batch.")
        batch = self._tasks.batches[number - 1]
        return as_json(200, _described(batch, self._link(request, batch)))

    def _link(self, request: InboundRequest, batch: Batch) -> str:
        return request.origin + self.root + STATUS_PATH.format(batch=batch.number)


def _ids_in(request: InboundRequest) -> list[str]:
    if request.media_type and not request.media_type.endswith(("/json", "+json")):
        raise RefusedError(as_text(415, "Send application/json."))
    try:
        content = json.loads(request.body or b"{}")
    except (ValueError, RecursionError):
        content = None
    ids = content.get(IDS_FIELD) or [] if isinstance(content, dict) else None
    if not isinstance(ids, list) or not all(type(each) in (str, int) for each in ids):
        message = f'No task IDs can be read from the body; send JSON like {{"{IDS_FIELD}": ["17", "18"]}}.'
        raise RefusedError(_unprocessable(RestartRefusal(NO_IDS, message)))
    return [str(each) for each in ids]


def _unprocessable(refusal: RestartRefusal) -> InboundResponse:
    details = {"o:errorCode": refusal.code, "title": refusal.message, "severity": "Fatal"}
    return as_json(422, {"o:errorDetails": [details]})


def _described(batch: Batch, link: str) -> dict[str, Any]:
    content: dict[str, Any] = {"processing": batch.finished is None, "status": batch.status}
    if batch.finished is not None and batch.failed:
        # Oracle's prose names one list and its example the other, so a client may read either.
        failed = sorted(batch.failed.items())
        content["tasks"] = [{"id": str(task), "extraInfo": why, "status": "ERRORED"} for task, why in failed]
        content["messagesList"] = [{"id": str(task), "message": why} for task, why in failed]
    return content | {"links": [{"rel": "self", "href": link}]}
