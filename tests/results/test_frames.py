"""The quick constructors give what those of pandas would."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from flowrig.core.dtypes import TEXT
from flowrig.engine.tokens import NEVER
from flowrig.results.frames import frame_of, moment_column, text_column

NAMES = ["paid", None, "支払い", ""]
ZONE = ZoneInfo("Europe/Amsterdam")


@pytest.mark.parametrize("count", [0, 1, 1000, 40_000])
@pytest.mark.parametrize("choices", [[0], [-1], [-1, 0, 1, 2, 3]])
def test_text_by_positions(count, choices):
    positions = np.random.default_rng(1).choice(choices, count).astype(np.int8)
    positions[:20_000:2] = choices[0]
    expected = pd.array([None if position < 0 else NAMES[position] for position in positions], dtype=TEXT)
    pd.testing.assert_extension_array_equal(text_column(positions, NAMES), expected)


def test_moments_are_in_the_zone_and_one_that_never_came_is_missing():
    start = int(datetime(2027, 3, 28, tzinfo=UTC).timestamp()) * 10**6  # the clocks go forward at 01:00 UTC
    column = moment_column(start, np.array([0, 3600 * 10**6, NEVER]), ZONE)
    assert list(map(str, column)) == ["2027-03-28 01:00:00+01:00", "2027-03-28 03:00:00+02:00", "NaT"]


def columns():
    return {
        "number": np.arange(3),
        "name": text_column(np.zeros(3, np.int8), NAMES),
        "moment": moment_column(0, np.arange(3), ZONE),
        "status": pd.array([200, None, 503]),
    }


def test_changing_one_frame_leaves_the_next_alone():
    first = frame_of(columns())
    first.loc[0, ["number", "name", "moment"]] = [9, "lost", pd.Timestamp(2027, 1, 1, tz=ZONE)]
    first.columns.name = "changed"
    first.insert(0, "more", 1)
    del first["status"]
    second = frame_of(columns())
    pd.testing.assert_frame_equal(second, pd.DataFrame(columns()))
    assert (second["name"][0], second["moment"][0].year, first["name"][0]) == ("paid", 1970, "lost")
