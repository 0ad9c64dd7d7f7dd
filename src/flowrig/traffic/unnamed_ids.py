"""An ID that a log line carries under no name, which may or may not tie retries together."""

import pyarrow as pa
import pyarrow.compute as pc

from flowrig.traffic import text
from flowrig.traffic.calls import FIRST_FAILURE

_MAX_REUSED_SHARE = 0.02


def candidates(words: pa.Array) -> pa.Array:
    """Keep the words that look like an ID, which has a digit but is not a bare number or a duration."""
    is_id = text.matches(words, r"^[\w-]*\d[\w-]*$") & ~text.matches(words, r"^-?\d+(?:[mun]?s)?$")
    return pc.if_else(is_id, words, text.NULL)


def act_as_idempotency_keys(calls: pa.Table) -> bool:
    """Return whether the unnamed IDs come back after a failure, and hardly ever after a success.

    A proxy's own ID never comes back, and a session's or a cache's word comes back whatever the answer.
    """
    ids = calls["unnamed_id"]
    if ids.null_count == len(ids):
        return False
    delivered = ids.filter(pc.less(calls["status"], FIRST_FAILURE)).drop_null()
    distinct = pc.count_distinct(ids).as_py()
    repeats = len(ids) - ids.null_count - distinct
    if not repeats or (distinct == 1 and not len(delivered)):  # one word could be the failing server's name
        return False
    repeated_successes = len(delivered) - pc.count_distinct(delivered).as_py()
    return bool(repeats > repeated_successes and repeated_successes <= _MAX_REUSED_SHARE * len(delivered))
