"""An nginx `log_format` or an Apache `LogFormat` string, turned into a pattern for its lines."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from flowrig.traffic import names, text
from flowrig.traffic.batch import abandoned
from flowrig.traffic.formats.patterned import QUOTED
from flowrig.traffic.names import FileError

_LONGEST = 4_000
_NGINX_VARIABLE = re.compile(r"\$(\{\w+\}|\w+)")
_APACHE_DIRECTIVE = re.compile(r"%([<>!\d,]*)(?:\{([^}]*)\})?([<>]?)(\^?[A-Za-z]|%)")
_NGINX_DIRECTIVE = re.compile(r"\s*log_format\s+\S+\s+(?:escape=\w+\s+)?(.*)", re.DOTALL)
_APACHE_LINE = re.compile(r'\s*LogFormat\s+"(.*)"(?:\s+\S+)?\s*', re.DOTALL)

# Apache's directives under the names that nginx gives the same things.
_APACHE_NAMES = {
    "a": "remote_addr",
    "h": "remote_addr",
    "r": "request",
    "s": "code",  # before any internal redirect, so that the final status is preferred
    ">s": "status",
    "X": "connection",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "v": "server_name",
    "V": "server_name",
    "D": "duration_us",
}
_SHAPES = {
    "timelocal": r"\d\d?/\w{3}/\d{4}:[\d:.]+ [+-]\d{4}",
    "timeiso8601": r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)",
    "msec": r"\d{9,10}\.\d{3}",
    "status": r"\d{1,3}|-",
    "code": r"\d{1,3}|-",
    "args": r'\?[^ "]*|[^ "]*',
}


@dataclass(frozen=True)
class LineLayout:
    """A pattern for a log's lines, the unit of its durations in seconds, and which end it stamps."""

    pattern: str
    duration_unit: float | None
    stamps_end: bool
    has_proxy_ids: bool

    def fields(self, groups: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """Return the pattern's groups by role, with a separately logged fraction or zone in the time."""
        if "fraction" in groups:
            parts = text.extract(groups["time"], r"^\[?(?P<clock>.*:\d\d:\d\d|\d+)(?P<zone>.*?)\]?$")
            precise = text.joined(parts["clock"], ".", groups.pop("fraction"), parts["zone"].fill_null(""))
            groups["time"] = pc.coalesce(precise, groups["time"])
        if "aborted" in groups:
            groups["status"] = abandoned(groups["status"], text.matches(groups.pop("aborted"), "^X$"))
        if "zone" in groups:
            groups["time"] = text.joined(groups["time"], " ", groups.pop("zone"))
        return groups


@dataclass(frozen=True)
class _Field:
    name: str
    shape: str | None = None
    marks_end: bool = False


def compile_log_format(written: str, fail: FileError) -> LineLayout:
    """Turn a format string, or the whole directive that holds it, into the layout of its lines."""
    if len(written) > _LONGEST:
        raise fail(f"log_format is longer than the limit of {_LONGEST:,} characters")
    is_nginx = bool(_NGINX_VARIABLE.search(written))
    pieces = _nginx_pieces(written) if is_nginx else _apache_pieces(written)
    pieces, stamps_end = (pieces, True) if is_nginx else _with_one_time(pieces)
    # nginx makes up its own $request_id for each try, so it could never tie retries together.
    present = [piece.name for piece in pieces if isinstance(piece, _Field) and piece.name != "request_id"]
    roles = {role: name for role in names.ROLES if (name := names.best(role, present))}
    if epoch := next((name for name in ("msec", "ts") if name in present), None):
        roles["time"] = epoch
    else:
        roles |= {name: name for name in ("fraction", "zone") if name in present}
    if "end" in present and epoch and "duration" not in roles:
        roles["end"] = "end"
    if "connection" in present and "status" in roles and not is_nginx:
        roles["aborted"] = "connection"
    if "time" not in roles:
        raise fail("log_format has no time in it; it needs $time_local, $time_iso8601, $msec or %t")
    unused = {name: role for role, name in roles.items()}
    pattern = ""
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        if isinstance(piece, str):
            pattern += text.literal(piece)
            continue
        quoted = isinstance(following, str) and following.startswith('"')
        shape = piece.shape or _SHAPES.get(names.plain(piece.name)) or (QUOTED if quoted else ".*?")
        role = unused.pop(piece.name, None)
        pattern += f"(?P<{role}>{shape})" if role else f"(?:{shape})"
    unit = names.unit_in(roles.get("duration", "")) or 1
    return LineLayout(f"^{pattern}$", unit, stamps_end, names.may_be_a_proxys_id(roles.get("request_id", "")))


def _with_one_time(pieces: list[str | _Field]) -> tuple[list[str | _Field], bool]:
    """Set Apache's times of the end aside if it logs the start too, and return whether the end is stamped."""
    times = [piece for piece in pieces if isinstance(piece, _Field) and piece.name in ("time", "ts")]
    if all(piece.marks_end for piece in times):
        return pieces, True
    return [
        _Field("end" if piece.name == "ts" else "other", piece.shape)
        if isinstance(piece, _Field) and piece.marks_end
        else piece
        for piece in pieces
    ], False


def _unescaped(written: str) -> str:
    return written.replace('\\"', '"').replace("\\t", "\t").strip()


def _nginx_pieces(written: str) -> list[str | _Field]:
    if directive := _NGINX_DIRECTIVE.fullmatch(written):
        strings = re.findall(r"""'([^']*)'|"((?:[^"\\]|\\.)*)\"""", directive[1])
        written = "".join(single or double for single, double in strings)
    parts = _NGINX_VARIABLE.split(_unescaped(written))
    return [_Field(part.strip("{}")) if index % 2 else part for index, part in enumerate(parts) if part]


def _apache_pieces(written: str) -> list[str | _Field]:
    if line := _APACHE_LINE.fullmatch(written):
        written = line[1]
    parts = _APACHE_DIRECTIVE.split(_unescaped(written))
    pieces: list[str | _Field] = [parts[0]]
    for start in range(1, len(parts), 5):
        before, argument, after, letter, literal = parts[start : start + 5]
        field = _apache_field(argument or "", letter, is_final=">" in before + after)
        pieces += ["%" if letter == "%" else field, literal]
    return [piece for piece in pieces if piece]


def _apache_field(argument: str, letter: str, *, is_final: bool) -> _Field:
    if letter == "t":
        time = _apache_time(argument.removeprefix("begin:").removeprefix("end:"))
        return replace(time, marks_end=argument.partition(":")[0] == "end")
    if letter == "T":  # whole seconds are the last resort
        return _Field(f"duration_{argument}" if argument in ("ms", "us") else "elapsed_s")
    if letter in "io":
        return _Field(f"{'http' if letter == 'i' else 'sent_http'}_{argument}")
    if letter == "U":
        return _Field("uri", r'[^ ?"]*')
    return _Field(_APACHE_NAMES.get(">s" if letter == "s" and is_final else letter, "other"))


def _apache_time(argument: str) -> _Field:
    if argument in ("", "begin", "end"):
        return _Field("time", r"\[[^\]]+\]")
    if argument.endswith("_frac"):
        return _Field("fraction", r"\d+")
    if argument in ("sec", "msec", "usec"):
        return _Field("time" if argument == "sec" else "ts", r"\d+")
    if argument == "%z":
        return _Field("zone", r"[+-]\d{4}")
    return _Field("time", r"\S+" + r" +\S+" * (len(argument.split()) - 1))
