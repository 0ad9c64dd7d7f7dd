"""What producers call the parts of a request, and the units that their names imply."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from flowrig.core.errors import TrafficError, quote, suggest

FileError = Callable[[str], TrafficError]
"""What makes an error about the file from a message."""

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_MAX_LISTED = 20
_UNIT_WORDS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec msecs millis milliseconds",
    "us": "us μs usec micros microseconds",
    "ns": "ns nanos nanoseconds",
}
_UNIT_BY_WORD = {word: SECONDS_IN[unit] for unit, words in _UNIT_WORDS.items() for word in words.split()}

# Best first, in lower case and without punctuation or a unit.
_NAMES = {
    "time": """msec time timestamp datetime ts timetimestamp timelocal timeiso8601 arrived
        arrival arrivaltime arrivedat timegenerated eventtime date t offset""",
    "method": """method requestmethod httpmethod csmethod verb reqmethod httprequestrequestmethod
        httprequestmethod""",
    "url": """url requesturl httpurl urlfull fullurl urloriginal httprequestrequesturl requesturi uri requrl
        csuri csuristem path requestpath urlpath httppath endpoint""",
    "query": "csuriquery querystring args urlquery",
    "request": "request requestline",
    "host": """host httphost requesthost xhostheader cshost authority vhost servername urldomain
        reqheadershost""",
    "scheme": "scheme requestscheme urlscheme",
    "status": """statuscode httpstatus httpstatuscode responsecode responsestatus responsestatuscode scstatus
        downstreamstatus httprequeststatus resstatuscode elbstatuscode edgeresponsestatus resultcode
        httpresponsestatuscode status code""",
    "duration": """duration requesttime elapsed timetaken responsetime requestduration elapsedtime totaltime
        latency httprequestlatency eventduration""",
    "error": "fault error exception errormessage responsemessage",
    "client": """client clientip remoteaddr cip clienthost clientaddr clientaddress remoteip requestclientip
        requestremoteip requestremoteaddr httprequestremoteip reqremoteaddress sourceip ip
        threadname""",
    "request_id": """idempotencykey httpidempotencykey csidempotencykey xidempotencykey httpxidempotencykey
        requestheadersidempotencykey repeatabilityrequestid xmsclientrequestid clientrequestid httpxrequestid
        csxrequestid xrequestid requestheadersxrequestid requestid messageid""",
    "retry_after": """retryafter senthttpretryafter upstreamhttpretryafter scretryafter respheadersretryafter
        resheadersretryafter responseheadersretryafter""",
    "body": "requestbody body payload",
    "content_type": "requestcontenttype contenttype httpcontenttype cscontenttype",
    "label": "label activity conceptname activityname task",
    "case": "caseconceptname caseid case casenumber processinstanceid",
}
ROLES = {role: names.split() for role, names in _NAMES.items()}
_PROXY_IDS = ("httpxrequestid", "csxrequestid", "xrequestid", "requestheadersxrequestid", "requestid")
KNOWN = {name for names in ROLES.values() for name in names}


def words(name: str) -> list[str]:
    """Split a name into lower-case words, at punctuation and at capitals."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name[:200]))
    return re.findall(r"[^\W_]+", spaced.lower())


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Return a name without its case, punctuation or unit: `Response Time (ms)` is `responsetime`."""
    return "".join(words(name)[: -1 if unit_in(name) else None])


def unit_in(name: str) -> float | None:
    """Return the length in seconds of the unit with which a name ends, or None if it has none."""
    parts = words(name)
    return _UNIT_BY_WORD.get(parts[-1]) if len(parts) > 1 else None


def best(role: str, names: list[str]) -> str | None:
    """Return the name that most surely plays a role, or None if none does."""
    return first(ROLES[role], names)


def first(wanted: list[str], names: list[str]) -> str | None:
    """Return the name whose plain form comes first among the wanted ones, or None."""
    by_plain = {plain(name): name for name in reversed(names)}
    return next((by_plain[each] for each in wanted if each in by_plain), None)


def find(wanted: str, known: list[str], fail: FileError) -> str:
    """Return the column that a user means by a name, whatever its case and punctuation."""
    if wanted in known:
        return wanted
    for name in known:
        if "".join(words(name)) == "".join(words(wanted)) != "":
            return name
    raise fail(f"has no column {quote(wanted)}; {suggest(wanted, known)}")


def may_be_a_proxys_id(name: str) -> bool:
    """Return whether a column has the name under which proxies log an ID that they make up for each call."""
    return plain(name) in _PROXY_IDS


def says_start(name: str) -> bool:
    """Return whether a time column's name says that it marks the start."""
    return bool(re.search("start|begin|began|^sent", plain(name)))


def says_end(name: str) -> bool:
    """Return whether a time column's name says that it marks the end, as nginx's time variables do."""
    return bool(re.search("^(edge)?end|finish|complete|^(timelocal|timeiso8601|msec)$", plain(name)))


def listed(names: Sequence[str]) -> str:
    """Return the first twenty names, quoted for a message."""
    return ", ".join(map(quote, names[:_MAX_LISTED])) + (", ..." if len(names) > _MAX_LISTED else "")
