import math

import pandas as pd
import pytest

from flowrig.render.comparison_words import comparison_sentences

SAME_TOKENS = {"tokens": (1000, 1000, 0, 0, 0, "no difference")}


def sentences(**rows):
    columns = ["before", "after", "difference", "low", "high", "verdict"]
    return comparison_sentences(pd.DataFrame.from_dict(SAME_TOKENS | rows, "index", columns=columns))


def test_losses_lead_and_what_they_improve_is_no_gain():
    assert sentences(
        completed=(900, 742, -158, -166, -150, "worse"),
        completed_rate=(0.9, 0.742, -0.158, -0.166, -0.15, "worse"),
        errored=(0, 170, 170, 160, 180, "worse"),
        expired=(100, 88, -12, -14, -10, "lower"),
    ) == [
        "158 more tokens are lost (95% interval 150 to 166): 258 against 100.",
        "It is worse on errored (0 to 170).",
        "The fall in expired may be no gain, since fewer tokens get that far.",
    ]


def test_being_lost_sooner_is_no_gain_although_as_many_complete():
    assert sentences(
        completed=(900, 900, 0, 0, 0, "no difference"),
        completed_rate=(0.9, 0.9, 0, 0, 0, "no difference"),
        errored=(0, 100, 100, 90, 110, "worse"),
        expired=(100, 0, -100, -110, -90, "lower"),
    )[1:] == [
        "It is worse on errored (0 to 100).",
        "The fall in expired may be no gain, since fewer tokens get that far.",
    ]


def test_fewer_calls_for_less_traffic_are_no_gain():
    assert sentences(
        tokens=(1000, 500, -500, -520, -480, "changed"),
        completed=(1000, 500, -500, -520, -480, "worse"),
        completed_rate=(1, 1, 0, 0, 0, "no difference"),
        calls=(1000, 500, -500, -520, -480, "lower"),
        duration_p95=(9, 3, -6, -7, -5, "better"),
    )[1:] == [
        "It is better on duration_p95 (9s to 3s).",
        "The fall in calls may be no gain, since fewer tokens get that far.",
    ]


@pytest.mark.parametrize(
    ("rate", "sentence"),
    [
        ((0.9, 0.9, 0, 0, 0), "The same share of tokens completes, 90%."),
        ((0.9, 0.91, 0.01, -0.01, 0.03), "The completed share goes from 90% to 91%, which may be chance."),
    ],
)
def test_no_difference_in_what_completes(rate, sentence):
    told = sentences(
        completed=(*(1000 * each for each in rate), "no difference"),
        completed_rate=(*rate, "no difference"),
        duplicates=(0, 3, 3, math.nan, math.nan, "worse"),
    )
    assert told == [sentence, "3 more requests are done twice (one run, so it may be chance): 3 against 0."]
