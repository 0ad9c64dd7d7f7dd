"""Which of a table's columns holds what, told from their names and first values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from flowrig.traffic import names, text, times
from flowrig.traffic.batch import ColumnBatch, abandoned
from flowrig.traffic.calls import TIMEOUT_WORDS, plain_statuses
from flowrig.traffic.names import FileError
from flowrig.traffic.options import ReadOptions
from flowrig.traffic.producers import producer_of
from flowrig.traffic.producers.producer import Columns, Producer
from flowrig.traffic.time_columns import LOGGED_TEXT, mostly, time_columns

ROWS_SAMPLED = 200
_CODE = r"^[1-5]\d\d\b"
_FAULT = (
    rf"(?i)^(?:0+$|-1$|Non HTTP|ERR_|net::|ECONN|connect.?error)|Exception$|. Error$|\BError$|{TIMEOUT_WORDS}"
    r"|connection (?:refused|reset)"
)
_SUCCESS = "(?i)^(?:ok|success)$"
_ADDRESS_AND_PORT = r"^(\d+\.\d+\.\d+\.\d+|\[.*\]):\d+$"
# These names have one unit, whoever writes them: nginx's, and the Elastic Common Schema's.
_UNITS_BY_NAME = {"requesttime": "s", "eventduration": "ns"}


@dataclass(frozen=True)
class Layout:
    """Which column plays each role, and the unit of the durations in seconds, if it is known."""

    roles: dict[str, str]  # a column's name by its role
    time: tuple[str, ...]  # one column, or a date and a time of day
    duration_unit: float | None
    producer: Producer
    columns: list[str]
    chosen: frozenset[str]  # the roles that the user named, which no producer overrules
    spare_duration: str | None = None  # another column in the same unit, for the rows that lack the first

    def named(self, *roles: str) -> list[str]:
        """Return the names of the columns that play any of these roles."""
        return [self.roles[role] for role in roles if role in self.roles]

    def batch(
        self,
        lines: list[int],
        column: Callable[[str], pa.Array],
        *,
        stamps_end: bool | None = None,
        counts: str = "line",
    ) -> ColumnBatch:
        """Return some rows as a batch, given a function that fetches a column of them by its name.

        Unless the producer or `stamps_end` says, the time column's name tells whether it marks the end.
        """
        producer, name, column = self.producer, self.time[0], cache(column)
        rows, fields = Columns(self.columns, column, len(lines)), self._fields(column)
        if producer.gave_up and "status" in fields:
            fields["status"] = abandoned(fields["status"], producer.gave_up(rows))
        shown = [name for name in self.columns if not LOGGED_TEXT.search(name)]
        batch = ColumnBatch(
            lines,
            fields,
            self.duration_unit,
            next(
                said for said in (producer.stamps_end, stamps_end, names.says_end(name)) if said is not None
            ),
            name,
            zone=UTC if names.words(name)[-1:] == ["utc"] else producer.zone,
            counts=counts,
            names=shown,
            unused=[name for name in shown if name not in (*self.roles.values(), *self.time)],
            has_proxy_ids="request_id" not in self.chosen
            and any(map(names.may_be_a_proxys_id, self.named("request_id"))),
            omissions={omission: applies(rows) for omission, applies in producer.omissions.items()},
            whole_file_omissions=producer.whole_file_omissions,
        )
        if producer.complete:
            batch = producer.complete(batch, rows)
            batch.fields.update({role: fields[role] for role in self.chosen & {*fields}})
        return batch

    def _fields(self, column: Callable[[str], pa.Array]) -> dict[str, pa.Array]:
        fields = {role: column(name) for role, name in self.roles.items()}
        if self.spare_duration:
            fields["duration"] = pc.coalesce(text.tidy(fields["duration"]), column(self.spare_duration))
        if "client" in fields and text.matches(fields["client"][:ROWS_SAMPLED], _ADDRESS_AND_PORT).any():
            # A retry comes from another port.
            fields["client"] = pc.replace_substring_regex(fields["client"], _ADDRESS_AND_PORT, r"\1")
        fields["time"] = column(self.time[0])
        if len(self.time) > 1:
            date = pc.replace_substring_regex(text.tidy(fields["time"]), r"[ T]00:00:00$", "")
            fields["time"] = text.joined(
                times.serial_days_as_dates(date), " ", text.tidy(column(self.time[1]))
            )
        return fields


def column_places(header: list[str], width: int) -> dict[str, int]:
    """Return each column's position by its name. A nameless or repeated column gets a number."""
    places: dict[str, int] = {}
    for place in range(width):
        name = header[place].strip() if place < len(header) else ""
        numbered = f"{name or 'column'} {place + 1}"
        places[name if name and name not in places else numbered] = place
    return places


def find_layout(
    sample: Mapping[str, pa.Array], options: ReadOptions, fail: FileError, earlier: Layout | None = None
) -> Layout:
    """Work out a table's layout from a sample of each column.

    `earlier` is the layout of an earlier part of the same file, whose time and status still hold.
    """
    sample = {name: text.tidy(values) for name, values in sample.items()}
    producer = producer_of(sample)
    if earlier and earlier.producer.marks and not producer.marks:
        producer = earlier.producer
    if producer.refusal:
        raise fail(producer.refusal)
    roles = _roles(sample, producer, options, fail)
    if earlier and "status" in earlier.roles:
        roles.setdefault("status", earlier.roles["status"])
    producers_time = roles.pop("time", None)
    time = (
        (earlier and earlier.time)
        or (producers_time and (producers_time,))
        or time_columns(sample, roles, options, fail)
    )
    roles = {role: name for role, name in roles.items() if name not in time}
    unit = _duration_unit(roles.get("duration", "duration"), producer)
    if options.for_arrivals:
        wanted = ("case", "weight", "label", "client", "duration" if unit else None)
        roles = {role: name for role, name in roles.items() if role in wanted}
    spare = names.best("duration", [name for name in sample if name not in (*roles.values(), *time)])
    has_spare = spare and unit and "duration" in roles.keys() - options.columns
    if not (has_spare and _duration_unit(spare or "", producer) == unit):
        spare = None
    return Layout(roles, time, unit, producer, list(sample), frozenset(options.columns), spare)


def _roles(
    sample: dict[str, pa.Array], producer: Producer, options: ReadOptions, fail: FileError
) -> dict[str, str]:
    """Return the column for each role. There is one for `time` only if the producer fixes it."""
    chosen = {role: names.find(name, list(sample), fail) for role, name in options.columns.items()}
    free = [name for name in sample if name not in chosen.values()]
    roles = {role: name for role in names.ROLES.keys() - {"time"} if (name := names.best(role, free))}
    # `status` may as well hold "shipped" or "info", and a process's `duration` is no call's.
    roles.pop("status", None)
    if status := status_column(free, sample.__getitem__):
        roles["status"] = status
    if "duration" in roles and mostly(times.are_dates, sample[roles["duration"]]):
        del roles["duration"]  # API Gateway's requestTime is a moment
    if "status" not in roles | chosen and "error" in roles and not _holds_answers(sample[roles["error"]]):
        del roles["error"]  # without statuses, any message would make its row a fault
    if not {"status", "url", "method"} & {*roles, *chosen}:
        roles.pop("error", None)
        if "duration" in roles and not names.unit_in(roles["duration"]):
            del roles["duration"]
    if "label" not in roles or "status" in roles:  # only an event log has cases
        roles.pop("case", None)
    roles |= {role: name for role, own in producer.roles.items() if (name := names.first(own.split(), free))}
    roles |= chosen
    if "time" in chosen:
        del roles["time"]
    return roles


def status_column(columns: Iterable[str], sample: Callable[[str], pa.Array]) -> str | None:
    """Return the column that is named like a status and holds answers, given a way to fetch first values."""
    likely = [name for name in columns if names.plain(name) in names.ROLES["status"]]
    return names.best("status", [name for name in likely if _holds_answers(text.tidy(sample(name)))])


def _holds_answers(values: pa.Array) -> bool:
    """Return whether a column has any status code, or mostly faults and words for success."""
    values = plain_statuses(values.drop_null())
    faults, successes = text.matches(values, _FAULT), text.matches(values, _SUCCESS)
    if successes.any():  # alone, "error" is a log's level
        faults = faults | text.matches(values, "(?i)^error$")
    return bool(text.matches(values, _CODE).any() or (faults.any() and (faults | successes).mean() > 0.5))


def _duration_unit(name: str, producer: Producer) -> float | None:
    plain = names.plain(name)
    implied = producer.unit if plain in producer.durations.split() else _UNITS_BY_NAME.get(plain, "")
    return names.unit_in(name) or names.SECONDS_IN.get(implied)
