"""Writing settings as plain data, and as YAML that loads as the same settings."""

import io
import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from ruamel.yaml import YAML

from flowrig.core.settings import Settings
from flowrig.scenario.expectations import Expectation

JSON_LITERAL: Final = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?|true|false")


class QuotedText(str):
    """Text that looks like a number or a truth value, but was written as text."""


def as_quoted(text: str) -> str:
    """Return text that was written in quotes, marked as such if it could be taken for another type."""
    return QuotedText(text) if JSON_LITERAL.fullmatch(text) else text


@dataclass(frozen=True)
class Verbatim:
    """A setting's value that is written back exactly as the plain data that its JSON text holds."""

    json_text: str


def to_document(
    value: Any, *, defaults: bool = False, short: bool = False, folder: Path | None = None
) -> Any:
    """Return settings as dicts, lists and scalars.

    `defaults` adds the settings that were left out, `short` prefers `success` to
    `{action: success}`, and `folder` makes paths relative to it.
    """

    def convert(value: Any) -> Any:
        if isinstance(value, Settings):
            written = {
                key: convert(getattr(value, name))
                for key, name in value.names().items()
                if getattr(value, name) is not None and (defaults or name in value.model_fields_set)
            }
            return written.popitem()[1] if short and list(written) == [value.shorthand] else written
        if isinstance(value, Mapping):
            return {convert(key): convert(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return [convert(each) for each in value]
        if isinstance(value, Path):
            return _relative(value, folder)
        if isinstance(value, Expectation):
            return value.written
        if isinstance(value, Verbatim):
            return json.loads(value.json_text)
        if type(value) in (bool, int, float, str, QuotedText):
            return str(value) if isinstance(value, str) else value
        return int(text) if (text := str(value)).isdigit() else text

    return convert(value)


def _relative(path: Path, folder: Path | None) -> str:
    if folder is None or folder.resolve().anchor != path.anchor:
        return str(path)
    return Path(os.path.relpath(path, folder.resolve())).as_posix()


def to_yaml(document: Any) -> str:
    """Return YAML in block style, with each innermost mapping or list on one line."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = sys.maxsize  # a line folded inside a key that has spaces would not load again
    yaml.dump(document, text)
    return text.getvalue()


def to_flow(document: Any) -> str:
    """Return YAML on one line, with quotes only where text needs them."""
    if isinstance(document, Mapping):
        return f"{{{', '.join(f'{to_flow(key)}: {to_flow(each)}' for key, each in document.items())}}}"
    if isinstance(document, list):
        return f"[{', '.join(map(to_flow, document))}]"
    text = str(document).lower() if isinstance(document, bool) else str(document)
    is_bare = re.fullmatch(r"[\w.][\w.%/ -]*(?<! )", text) and text.lower() != "null"
    return text if is_bare else json.dumps(text, ensure_ascii=False)
