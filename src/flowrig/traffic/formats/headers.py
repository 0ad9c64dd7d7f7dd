"""The few headers that a replay needs. No other header is kept."""

from flowrig.traffic.formats.documents import items

# Best first. An ID that the server or a tracer makes up differs on each retry, so none is listed.
_REQUEST_IDS = (
    "idempotency-key",
    "x-idempotency-key",
    "repeatability-request-id",
    "paypal-request-id",
    "amz-sdk-invocation-id",
    "webhook-id",
    "x-github-delivery",
    "x-ms-client-request-id",
    "client-request-id",
    "x-request-id",
    "request-id",
)
_WANTED = frozenset({*_REQUEST_IDS, "content-type", "retry-after"})


def header_fields(request: object, response: object) -> dict[str, object]:
    """Return the request ID, content type and Retry-After from a request's and a response's headers."""
    sent, received = _by_name(request), _by_name(response)
    return {
        "request_id": next((sent[name] for name in _REQUEST_IDS if name in sent), None) if sent else None,
        "content_type": sent.get("content-type"),
        "retry_after": received.get("retry-after"),
    }


def _by_name(headers: object) -> dict[str, object]:
    """Pick the wanted headers from a mapping, a text, or a list of lines, pairs or name-value objects."""
    if isinstance(headers, dict):
        headers = [list(pair) for pair in headers.items()]
    elif isinstance(headers, str):
        headers = headers.splitlines()
    found: dict[str, object] = {}
    for header in items(headers):
        match header:
            case dict():
                name, value = header.get("name"), header.get("value")
            case str():
                name, _, value = header.partition(":")
            case [name, [value, *_] | value]:
                pass
            case _:
                continue
        if (
            isinstance(name, str)
            and (name := name.strip().lower()) in _WANTED
            and isinstance(value, str | int | float)
        ):
            found.setdefault(name, value)
    return found
