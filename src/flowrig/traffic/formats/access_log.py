"""The common and combined access logs of Apache and nginx, and what is usually added to them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from flowrig.core.arrays import Ints
from flowrig.traffic import text, unnamed_ids
from flowrig.traffic.batch import ColumnBatch, Format, abandoned
from flowrig.traffic.formats.log_format import compile_log_format
from flowrig.traffic.formats.patterned import QUOTED, REST, matched_blocks, opens_with
from flowrig.traffic.names import SECONDS_IN
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.producers.servers import ENVOY_CLIENT_LEFT
from flowrig.traffic.skipped import TCP_CONNECTION
from flowrig.traffic.source import RecordingFile

# Old servers did not escape a quote in the request.
_LINE = (
    r'^(?:(?P<who>[^"]*?) )?\[(?P<time>\d[^\]]{9,40})\] (?:[^" ]+ ){0,3}'
    rf'"(?P<request>{QUOTED}|[A-Z]+ .*?)" +"?(?P<status>\d{{1,3}}|-1?)"?(?P<rest> {REST})?$'
)
_WHO = r"^(?:(?P<host>\S+) )??(?P<client>\S+(?:, \S+)*) \S+ \S+$"
_ADDRESS_AFTER_PREFIX = r" (?P<client>[0-9a-f]*[.:][0-9a-f.:]+) \S+ \S+$"
_AGENT = rf'^ +\S+ "{QUOTED}" "{QUOTED}"|^ +(?:\d+|-)$'
# nginx's $request_time has three decimals, and comes before the upstream's times unless it is named.
_NAMED_SECONDS = r'[ "](?:rt|request_time|reqtime)[=:] ?"?(?P<duration>\d+\.\d+)'
_BARE_SECONDS = r' "?(?P<duration>\d{1,6}\.\d{3})"?(?: |$)'
_MSEC = r'(?: |msec=)"?(?P<time>\d{10}\.\d{3})"?(?: |$)'
# Traefik writes a Go duration, and stamps the start.
_GO_DURATION = r' "?(?P<duration>(?:\d+h)?(?:\d+m)?\d+(?:\.\d+)?[mµμun]?s)"?(?: |$)'
_LAST_WORD = r'[ =]"?(?P<word>[\w-]+)"?$'
# Envoy: flags, bytes in and out, milliseconds, the upstream's, forwarded-for, agent, request ID, authority.
_ENVOY = (
    r" \d+ \d+ (?P<duration>\d+) (?:\d+|-) "
    r'"(?P<client>[^"]*)" "[^"]*" "(?P<request_id>[^"]*)" "(?P<host>[^"]*)"'
)


def with_log_format(log_format: str, file: RecordingFile) -> Format:
    """Return the format of an access log whose server was given this format string."""
    layout = compile_log_format(log_format, file.error)

    def read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
        for numbers, groups in matched_blocks(source, layout.pattern):
            yield ColumnBatch(
                numbers,
                layout.fields(groups),
                layout.duration_unit,
                layout.stamps_end,
                has_proxy_ids=layout.has_proxy_ids,
            )

    return Format(ACCESS_LOG.name, lambda source: opens_with(source, layout.pattern), read)


def _read(source: RecordingFile, options: ReadOptions) -> Iterator[ColumnBatch]:
    for numbers, fields in matched_blocks(source, _LINE):
        if len(numbers):
            yield _as_envoy(numbers, fields) or _as_combined(numbers, fields)


def _as_combined(numbers: Ints, fields: dict[str, pa.Array]) -> ColumnBatch:
    who, rest = fields.pop("who"), pc.replace_substring_regex(fields.pop("rest"), _AGENT, "")
    parties = text.extract(who, _WHO)
    fields["client"] = parties["client"]
    if parties["client"].null_count:
        after_prefix = text.extract(who, _ADDRESS_AFTER_PREFIX)["client"]
        fields["client"] = pc.coalesce(parties["client"], after_prefix, who)
    is_host = text.matches(parties["host"], "[A-Za-z].*\\.|:\\d+$")
    fields["host"] = pc.if_else(is_host, parties["host"], text.NULL)
    if not text.matches(rest, ".").any():
        return ColumnBatch(numbers, fields, stamps_end=None)
    seconds = pc.coalesce(*(text.extract(rest, form)["duration"] for form in (_NAMED_SECONDS, _BARE_SECONDS)))
    fields["duration"] = pc.coalesce(seconds, text.extract(rest, _GO_DURATION)["duration"])
    fields["unnamed_id"] = unnamed_ids.candidates(text.extract(rest, _LAST_WORD)["word"])
    if not (precise := text.extract(rest, _MSEC)["time"]).null_count:
        fields["time"] = precise
    is_timed = fields["duration"].null_count < len(numbers)
    return ColumnBatch(numbers, fields, 1, seconds.null_count < len(numbers) if is_timed else None)


def _as_envoy(numbers: Ints, fields: dict[str, pa.Array]) -> ColumnBatch | None:
    # Envoy's line begins with its time, which unlike the others' is in ISO 8601.
    if text.present(text.tidy(fields["who"])).any() and not text.matches(fields["time"], "T.*Z$").all():
        return None
    own = text.extract(fields["rest"], _ENVOY)
    if not text.present(own["duration"]).any():
        return None
    gave_up = text.matches(fields["status"], "^0$") & text.matches(fields["rest"], ENVOY_CLIENT_LEFT)
    own |= {
        "time": fields["time"],
        "request": fields["request"],
        "status": abandoned(fields["status"], gave_up),
    }
    omissions = {TCP_CONNECTION: text.matches(fields["request"], "^- - -$")}
    return ColumnBatch(numbers, own, SECONDS_IN["ms"], has_proxy_ids=True, omissions=omissions)


ACCESS_LOG = Format("access_log", lambda source: opens_with(source, _LINE), _read)
