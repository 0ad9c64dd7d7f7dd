"""The outages and slowdowns that a run did not test, because no call met them."""

from collections import defaultdict

import numpy as np

from flowrig.core.units import SECOND, humanize
from flowrig.engine.records import Episode, Records
from flowrig.engine.tokens import NEVER
from flowrig.scenario.model import Scenario


def untested_trouble(records: Records, scenario: Scenario) -> tuple[str, ...]:
    """Return a sentence for each target whose outages, or whose slowdowns, were not all met by a call."""
    planned: dict[tuple[str, str], list[Episode]] = defaultdict(list)
    for episode in records.episodes:
        if episode.kind != "breaker_open":
            planned[episode.name, episode.kind].append(episode)
    sentences = []
    for (target, kind), episodes in planned.items():
        missed = _missed(episodes, target, records, scenario)
        if len(missed) == 1:
            began = humanize(missed[0].began / SECOND)
            sentences.append(f"No call met the {kind} of {target} at {began}, so it tested nothing.")
        elif missed:
            how_many = f"{len(missed):,} of" if len(missed) < len(episodes) else "any of"
            sentences.append(f"No call met {how_many} the {len(episodes):,} {kind}s of {target}.")
    return tuple(sentences)


def _missed(episodes: list[Episode], target: str, records: Records, scenario: Scenario) -> list[Episode]:
    calls = records.attempts
    sent, finished = calls["sent"], calls["finished"]
    if not scenario.targets[target].hosts:  # the user's own code can reach such a target from any step
        is_calling = np.array([scenario.steps[name].called_target == target for name in records.steps])
        if not is_calling.all():
            sent, finished = sent[own := is_calling[calls["step"]]], finished[own]
    # Calls are in the order in which they were sent, and one without an answer is under way to the end.
    busy_until = np.maximum.accumulate(np.where(finished == NEVER, np.iinfo(np.int64).max, finished))
    earlier = sent.searchsorted([each.ended for each in episodes]).tolist()
    return [
        each
        for each, count in zip(episodes, earlier, strict=True)
        if not count or busy_until[count - 1] < each.began
    ]
