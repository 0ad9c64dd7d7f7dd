"""Taking secrets out of recorded traffic, before anything prints or saves it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flowrig.core.dtypes import TEXT
from flowrig.core.secrets import (
    CREDENTIAL_PARTS,
    KEY_SHAPES,
    REDACTED,
    SECRET_PATHS,
    SUSPECT_PARTS,
    SUSPECT_WORDS,
)
from flowrig.traffic import text

_NAME = r"[\w.\[\]%-]*"
# A recording holds other people's data, so every suspect name is masked, and so are personal details.
_SECRET_NAME = (
    rf"{_NAME}(?:{CREDENTIAL_PARTS}|{SUSPECT_PARTS}|email){_NAME}|(?:[\w.-]*[_.-])?(?:{SUSPECT_WORDS}|ip)"
)
_OPAQUE = r"[\w+/=%.~-]"
# Each keeps its first group and loses the rest of what it matches.
_SECRETS = (
    r"(//)[^/?#\s]*@",
    rf"(?i)((?:^|[?&;#\s])(?:{_SECRET_NAME})=)[^&#\s]+",
    rf"(?i)((?:%3F|%26)(?:{_SECRET_NAME})%3D)[^&#\s]+",  # in a URL that is itself a query value
    rf"(?i)((?:\"|%22)(?:{_SECRET_NAME})(?:\"|%22)(?::|%3A)(?: |%20|\+)?)[^&#\s,}}]+",  # in JSON
    rf"(?i)(\b(?:bearer|basic)(?: |%20|\+)){_OPAQUE}{{12,}}",
    # A long opaque value. A UUID's hyphens keep it out, since that is usually a record's ID.
    r"([?&][^=&#\s]*=)(?:[\w-]*?(?:\w|%2[BFbf]){32,}|[\w-]{37,})[^&#\s]*",
    *(f"(){shape}" for shape in KEY_SHAPES),
    *SECRET_PATHS,
    r"([=/\s])[\w.+-]+(?:@|%40)[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|edu|gov|io|example|[a-z]{2})\b",
)
_ANY_SECRET = "|".join(f"(?:{pattern})" for pattern in _SECRETS)
_ADDRESS = r"\b\d{1,3}(?:\.\d{1,3}){3}\b"


def redact(traffic: pd.DataFrame) -> pd.DataFrame:
    """Return a copy without bodies, with clients numbered, and with key-like values masked in other text."""
    safe = traffic.copy(deep=False)
    for name in {"url", "error", "label"} & {*safe.columns}:
        masked = _masked(text.of_series(safe[name]))
        if name == "error":
            masked = pc.replace_substring_regex(masked, _ADDRESS, REDACTED)
        safe[name] = pd.array(masked, dtype=TEXT)
    if "client" in safe:
        codes, clients = pd.factorize(safe["client"])
        aliases = pd.array([f"client-{number + 1}" for number in range(len(clients))], dtype=TEXT)
        safe["client"] = aliases.take(codes, allow_fill=True)
    if "body" in safe:
        safe["body"] = pd.array(pa.nulls(len(safe), pa.large_string()), dtype=TEXT)
    return safe


def _masked(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    suspect = text.matches(texts, _ANY_SECRET)
    if not suspect.any():
        return texts
    masked = texts.filter(suspect).combine_chunks()
    for pattern in _SECRETS:
        masked = pc.replace_substring_regex(masked, pattern, rf"\1{REDACTED}{'@' * pattern.endswith('@')}")
    return pc.replace_with_mask(texts, pa.array(np.asarray(suspect)), masked)
