from datetime import timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowrig.core.units import LONGEST, Duration, Rate, Share, humanize


@pytest.mark.parametrize(
    ("written", "micros"),
    [
        ("250ms", 250_000),
        ("1h30m", 5_400_000_000),
        ("1h 30min", 5_400_000_000),
        ("1d", 86_400_000_000),
        ("0.1s", 100_000),
        ("5 S", 5_000_000),
        ("7us", 7),
        ("5 minutes 30 Secs", 330_000_000),
        ("2w", 14 * 86_400_000_000),
        (0, 0),
        (timedelta(minutes=2), 120_000_000),
    ],
)
def test_durations(written, micros):
    assert Duration.parse(written) == micros


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        (5000, "5000ms or 5000s"),
        ("-1s", "250ms"),
        ("1mo", "250ms"),
        ("40000d", "100 years"),
        (timedelta(-1), "negative"),
    ],
)
def test_refused_durations(written, advice):
    with pytest.raises(ValueError, match=advice):
        Duration.parse(written)


@given(st.integers(0, LONGEST))
def test_a_duration_reads_back_from_its_text(micros):
    assert Duration.parse(str(Duration(micros))) == micros


@pytest.mark.parametrize(("written", "share"), [("97%", 0.97), ("0.1 %", 0.001), ("0.25", 0.25), ("100%", 1)])
def test_shares(written, share):
    assert Share.parse(written) == share
    assert Share.parse(str(Share(share))) == share


@pytest.mark.parametrize(
    ("written", "interval"), [("600/h", 6_000_000), ("20/5m", 15_000_000), ("3/s", Fraction(1_000_000, 3))]
)
def test_rates(written, interval):
    assert Rate.parse(written).interval == interval
    assert str(Rate.parse(written)) == written


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0s"),
        (0.24, "240ms"),
        (4.21, "4.21s"),
        (59.99, "1m"),
        (725, "12m 5s"),
        (3599.9, "1h"),
        (273_600, "3d 4h"),
    ],
)
def test_times_for_reading(seconds, text):
    assert humanize(seconds) == text


def test_a_rate_may_name_its_period_in_a_word():
    assert str(Rate.parse("100 / hour")) == "100/h"
