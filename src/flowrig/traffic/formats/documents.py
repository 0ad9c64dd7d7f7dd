"""Looking into parsed JSON or YAML, whose shape cannot be relied on."""


def mapping(value: object) -> dict[str, object]:
    """Return a value if it is a mapping, or else an empty mapping."""
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[object]:
    """Return a value if it is a list, or else an empty list."""
    return value if isinstance(value, list) else []


def part(document: object, *path: str) -> object:
    """Return what lies at a path of keys, or None if the document has no such path."""
    for key in path:
        document = mapping(document).get(key)
    return document
