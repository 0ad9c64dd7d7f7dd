"""Cassettes of vcrpy, in YAML or JSON and in its old and new layouts, and of its relatives."""

import base64
import re
from collections.abc import Iterator

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from flowrig.traffic.batch import ColumnBatch, Format, fields_of
from flowrig.traffic.formats.documents import part
from flowrig.traffic.formats.headers import header_fields
from flowrig.traffic.formats.json_records import load_document
from flowrig.traffic.names import SECONDS_IN
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.source import MIB, RecordingFile

_MAX_YAML_BYTES = 32 * MIB
_MAX_EXPANDED = 4 * _MAX_YAML_BYTES
_AS_YAML = re.compile(r"(?mi)^(?:(?:http_)?interactions:|- (?:request|response):)")
_AS_JSON = re.compile(
    r'"(?:http_)?interactions"\s*:\s*\[|^\[\s*\{\s*"(?:request|response)"\s*:\s*\{\s*"body"'
)
_USUAL_PORTS = {"http": "80", "https": "443"}


def _is_json(source: RecordingFile) -> bool:
    return source.head.startswith(("{", "["))


def _recognises(source: RecordingFile) -> bool:
    return bool((_AS_JSON if _is_json(source) else _AS_YAML).search(source.head))


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    document = load_document(source) if _is_json(source) else _load_yaml(source)
    if isinstance(document, dict):
        document = document.get("interactions", document.get("http_interactions"))
    if not isinstance(document, list):
        raise source.error("is not a cassette: it has no list of interactions")
    records, size = [], 0
    for number, interaction in enumerate(document, start=1):
        record = _record(interaction)
        if not (record["url"] and record["status"]):
            raise source.error(f"interaction {number} lacks its request's uri or its response's status")
        size += sum(len(str(value)) for value in record.values())
        if size > _MAX_EXPANDED:
            raise source.error(f"has requests of more than the limit of {_MAX_EXPANDED // MIB} MiB in all")
        records.append(record)
    if records:
        fields = fields_of(records)
        if fields["time"].null_count:
            del fields["time"]
        yield ColumnBatch(range(1, len(records) + 1), fields, SECONDS_IN["ns"], counts="interaction")


def _record(interaction: object) -> dict[str, object]:
    request, response = part(interaction, "request"), part(interaction, "response")
    sent = part(request, "headers")
    if isinstance(sent, list) and len(sent) == 1 and isinstance(sent[0], list):
        sent = sent[0]  # the old layout's frozenset
    status = part(response, "status", "code") or part(response, "status_code") or part(response, "code")
    record = header_fields(sent, part(response, "headers")) | {
        "time": part(interaction, "recorded_at"),
        "duration": part(response, "duration"),
        "method": part(request, "method"),
        "url": part(request, "uri") or part(request, "url") or _old_url(request),
        "status": status or part(response, "status"),
        "body": part(request, "body", "string") or part(request, "body"),
    }
    return {role: _scalar(value) for role, value in record.items()}


def _scalar(value: object) -> object:
    """Drop a list or mapping, which is never needed and which YAML aliases could make enormous."""
    return None if isinstance(value, list | dict) else value


def _old_url(request: object) -> str | None:
    scheme, host, port, path = (_scalar(part(request, key)) for key in ("protocol", "host", "port", "path"))
    if not host:
        return None
    authority = host if not port or str(port) == _USUAL_PORTS.get(str(scheme)) else f"{host}:{port}"
    return f"{scheme or 'http'}://{authority}{path or '/'}"


def _load_yaml(source: RecordingFile) -> object:
    """Load YAML as plain data. The old layout's `!!python/object` tags are never acted on."""
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        node = yaml.compose(source.text(_MAX_YAML_BYTES))
        return None if node is None else _plain(node, {})
    except (YAMLError, ValueError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(
            error, "reason", "it holds a value that is not allowed"
        )
        raise source.error(f"is not valid YAML: {cause}", mark and mark.line + 1) from None


def _plain(node: Node, built: dict[int, object]) -> object:
    if id(node) not in built:
        value: object = node.value
        if isinstance(node, MappingNode):
            pairs = [(key.value, item) for key, item in node.value if isinstance(key.value, str)]
            value = {key.lower(): _plain(item, built) for key, item in pairs}
        elif isinstance(node, SequenceNode):
            value = [_plain(item, built) for item in node.value]
        elif str(node.tag).endswith("binary"):
            value = base64.b64decode(node.value).decode(errors="backslashreplace")
        elif str(node.tag).endswith(":null"):
            value = None
        built[id(node)] = value
    return built[id(node)]


CASSETTE = Format("cassette", _recognises, _read)
