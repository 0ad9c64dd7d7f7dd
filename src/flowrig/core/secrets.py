"""What counts as a secret. Scenarios, requests, responses and recordings are all masked by these rules.

The public patterns suit both Python's `re` and RE2, because recordings are searched a column at a time.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Final

REDACTED: Final = "REDACTED"
"""The text that is shown in place of a secret."""

CREDENTIAL_PARTS: Final = "authorization|cookie|passw|passphrase|pwd|jwt|bearer"
"""A name that contains one of these holds a credential, whatever its value is."""

SUSPECT_PARTS: Final = (
    "key|token|secret|auth|sess|session|signature|credential|hmac|saml|ticket|assertion|verifier"
    "|csrf|xsrf|nonce"
)
"""A name that contains one of these may hold a credential, or may be as harmless as `sort_key`."""

SUSPECT_WORDS: Final = "sig|sign|sid|code|pass|pw|pin|otp|state|hash|appid|sas"
"""The same holds for these, which are so short that they count only as the last word of a name."""

KEY_SHAPES: Final = (
    r"\beyJ[\w-]{8,}\.[\w.-]+",
    r"\b(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza)[\w-]{8,}",
)
"""JSON Web Tokens and the keys of well-known services, which are secrets under any name."""

KEY_LIKE: Final = "|".join(rf"[A-Za-z]{{{n}}}\d[A-Za-z0-9]{{{31 - n},}}" for n in range(20))
"""32 letters and digits or more, with a digit early on, which a long name like an OData action's lacks."""

SECRET_PATHS: Final = (
    r"(hooks\.slack\.com(?::\d+)?/\w+/|/api/webhooks/\d+/|/webhookb2/|/hooks/catch/|/bot\d+:)[^?#\s\"']+",
    r"((?:^|[/\s])services/)T[A-Z0-9]+/B[A-Z0-9]+/[^?#\s\"']+",
    r"(?i)((?:^|/)(?:api[_-]?key|key|token|secret|reset[\w-]{0,20}|(?:web)?hooks?)/)[\w.~-]{16,}",
    rf"(/)(?:{KEY_LIKE})",
)
"""Paths that are keys themselves, as a webhook's is. All of a match but its first group is secret."""

_CREDENTIAL_NAME: Final = re.compile(
    rf"{CREDENTIAL_PARTS}|secret(?!ar)|(?:api|subscription|functions).?key|(?:access|auth).?token"
    r"|(?:^|[_.-])auth$",
    re.IGNORECASE,
)
_SUSPECT_NAME: Final = re.compile(
    rf"(?:{SUSPECT_PARTS}|credentials|(?:^|[_.-])(?:{SUSPECT_WORDS})|(?<=[a-z])(?-i:Code|Sig|Pass|Pin))"
    r"(?:[_.-]?(?:id|value|\d+))?$",
    re.IGNORECASE,
)
_EVERYDAY_NAME: Final = re.compile(r"(?:code|state|hash|sign|ticket|nonce|appid)(?:.?id)?$", re.IGNORECASE)
_HARMLESS_NAME: Final = re.compile(
    r"idempoten|(?:sort|partition|row|primary|foreign|cache|routing|group|order|object).?key$", re.IGNORECASE
)
_HARMLESS_VALUE: Final = re.compile(
    rf"(?i:true|false|yes|no|null|none)?|\d{{4}}-\d\d-\d\d[ T\d:]*|(?:\w+ )?{REDACTED}\w*"
)
_LONGEST_UNSCREENED: Final = 100
_SHORTEST_KEY: Final = 4
_SHORTEST_EVERYDAY_KEY: Final = 16  # so that code=NL is not taken for a key
_PLACEHOLDER: Final = re.compile(r"\{\{ ?\w{1,200} ?\}\}")
_SCHEME: Final = re.compile(r"^\s*(?:bearer|basic|token)\s+", re.IGNORECASE)
_WHOLE_KEY: Final = re.compile(KEY_LIKE)

_SHAPES: Final = [
    re.compile(pattern)
    for pattern in (
        r"(//)[^/?#\s]{1,1000}(?=@)",
        r"(?i)(\b(?:bearer|basic)(?: |%20|\+))(?=[a-z]{0,40}[\d_+/=%.~-])[\w+/=%.~-]{12,}",
        r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*?(?=-----END|\Z)",
        *(rf"(?<!\w-)(){shape}" for shape in KEY_SHAPES),  # or a long word takes quadratic time
        *SECRET_PATHS,
    )
]
# A name and what joins it to its value: in a query or a form, in JSON or a header, or as an XML element.
_NAME_IN_TEXT: Final = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100}+)(?:
        (?:\]|%5D)?(?P<query>=|%3D)
        | (?:\\?["']|%22)\s{0,9}(?::|%3A)(?:\s|%20){0,9}
        | :[ ]+
    ) | <(?:[\w.-]{1,40}:)?(?P<element>[\w.-]{1,100}+)(?=(?P<attributes>[^<>]{0,500}+>))""",
    re.VERBOSE | re.IGNORECASE,
)
_QUOTED_VALUE: Final = re.compile(r"""\\"([^\\]*)|"((?:[^"\\]|\\.)*+)|'([^']*)""")
_QUERY_VALUE: Final = re.compile(r"""((?:\{\{ ?\w+ ?\}\}|[^&#;\s"'<>])*+)""")
_BARE_VALUE: Final = re.compile(r"((?![{\[])[^\r\n,}]*)|()")
_ELEMENT_VALUE: Final = re.compile(r"([^<]*)")


def is_credential_name(name: str) -> bool:
    """Return whether a header, parameter or field with this name always holds a credential."""
    return bool(_CREDENTIAL_NAME.search(name))


def is_secret(name: str, value: str) -> bool:
    """Return whether the value of a header, parameter, field or data item must be kept out of every output.

    A template such as `Bearer {{q_key}}` is not a secret itself, though what it inserts is.
    """
    return _is_secret_by_name(name, value) or bool(_WHOLE_KEY.fullmatch(value)) or any(find_secrets(value))


def find_secrets(text: str) -> Iterator[str]:
    """Yield each secret in free text, such as a URL, a body or a message."""
    return (text[start:end] for start, end in _secret_spans(text))


def mask_text(text: str) -> str:
    """Return free text, such as a URL, a body or a message, with REDACTED in place of each secret."""
    pieces, done = [], 0
    for start, end in _secret_spans(text):
        pieces += [text[done:start], _masked(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])


def mask_value(name: str, value: str) -> str:
    """Return the value of a header, parameter, field or data item, with REDACTED for what is secret in it."""
    is_whole = _is_secret_by_name(name, value) or _WHOLE_KEY.fullmatch(value)
    return _masked(value) if is_whole else mask_text(value)


def _masked(secret: str) -> str:
    """Return REDACTED with the secret's placeholders, so that values that differed by token still do."""
    return REDACTED + "".join(_PLACEHOLDER.findall(secret))


def _is_suspect_name(name: str) -> bool:
    return is_credential_name(name) or bool(_SUSPECT_NAME.search(name) and not _HARMLESS_NAME.search(name))


def _is_secret_by_name(name: str, value: str) -> bool:
    written, placeholders = _PLACEHOLDER.subn("", value)
    written = _SCHEME.sub("", written).strip()
    if not _is_suspect_name(name) or _HARMLESS_VALUE.fullmatch(written):
        return False
    if is_credential_name(name):
        return not placeholders or any(map(str.isalnum, written))
    if placeholders or _EVERYDAY_NAME.search(name):
        return len(written) >= _SHORTEST_EVERYDAY_KEY and " " not in written
    return len(written) >= _SHORTEST_KEY


def _secret_spans(text: str) -> list[tuple[int, int]]:
    """Return where the secrets are, in order, with those that overlap joined."""
    if len(text) > _LONGEST_UNSCREENED and not _may_hold_a_secret()(text.encode(errors="replace")):
        return []
    found = [(match.end(1), match.end()) for shape in _SHAPES for match in shape.finditer(text)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted([*found, *_named_secret_spans(text)]):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif text[start:end] != REDACTED:
            spans.append((start, end))
    return spans


@cache
def _may_hold_a_secret() -> Callable[[bytes], object]:
    """Return a search that rules most texts out at once. It must match wherever the exact rules could."""
    import re2  # which a command that prints only its help does without

    names = rf"{CREDENTIAL_PARTS}|{SUSPECT_PARTS}|(?:{SUSPECT_WORDS})(?:id|value)?[^a-z]"
    hints = [names, "@|basic|-----BEGIN", *KEY_SHAPES, *SECRET_PATHS]
    search: Callable[[bytes], object] = re2.compile(f"(?i){'|'.join(hints)}".encode()).search
    return search


def _named_secret_spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while named := _NAME_IN_TEXT.search(text, position):
        position, name = named.end(), named["name"] or named["element"]
        if not _is_suspect_name(name):
            continue
        if named["element"]:
            value = _ELEMENT_VALUE.match(text, named.end("attributes"))
        else:
            unquoted = _QUERY_VALUE if named["query"] else _BARE_VALUE
            value = _QUOTED_VALUE.match(text, position) or unquoted.match(text, position)
        assert value is not None
        group = value.lastindex or 0
        if _is_secret_by_name(name, value[group]):
            yield value.span(group)
        if not named["element"]:
            position = value.end()
