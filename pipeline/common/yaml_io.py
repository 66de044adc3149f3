"""Reads and writes YAML 1.2, as DVC does: `yes` and `no` are strings, and `1e-3` is a number."""

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import implicit_resolvers

from pipeline.common.errors import PipelineError
from pipeline.common.files import read_limited_bytes, write_file

MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUE_COUNT = 1 << 20, 32, 100_000
type YamlDocument = Any  # nested mappings and lists that keep their comments


class _Yaml12Loader(yaml.CSafeLoader):
    """libyaml, with the scalar types of YAML 1.2 in place of PyYAML's 1.1."""


_Yaml12Loader.yaml_implicit_resolvers = {}
for versions, tag, pattern, first_characters in implicit_resolvers:
    if (1, 2) in versions:
        _Yaml12Loader.add_implicit_resolver(tag, pattern, first_characters)  # type: ignore[arg-type]


def _iterate_events(content: bytes) -> Iterator[yaml.Event]:
    with suppress(yaml.YAMLError):  # the parser that runs afterwards reports it
        yield from yaml.parse(content, yaml.CSafeLoader)


def _require_within_limits(content: bytes) -> None:
    """Check depth and size before a parser recurses into the text or expands nested aliases."""
    stack: list[tuple[str | None, int]] = []  # each open collection's anchor and first value index
    anchor_sizes, value_count = dict[str | None, int](), 0
    for event in _iterate_events(content):
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event.anchor, value_count))
            anchor_sizes[event.anchor] = MAX_YAML_VALUE_COUNT  # an alias inside it is recursive
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first_index = stack.pop()
            anchor_sizes[anchor] = value_count - first_index
        is_alias = isinstance(event, yaml.AliasEvent)
        value_count += anchor_sizes.get(getattr(event, "anchor", None), 1) if is_alias else 1
        if len(stack) > MAX_YAML_DEPTH or value_count > MAX_YAML_VALUE_COUNT:
            raise PipelineError(
                f"is nested more than {MAX_YAML_DEPTH} deep, "
                f"or has more than {MAX_YAML_VALUE_COUNT:,} values with its aliases expanded"
            )


def load_yaml_mapping(path: Path) -> dict[Any, Any]:
    """Return a file's top-level mapping, through the parser that DVC uses.

    Raises:
        PipelineError: It is invalid or too large. The caller prefixes the file's name.
    """
    content = read_limited_bytes(path, MAX_YAML_BYTES)
    _require_within_limits(content)
    try:
        tree = YAML(typ="safe", pure=True).load(content)
    except RecursionError as error:
        raise PipelineError(f"is nested more than {MAX_YAML_DEPTH} deep") from error
    except YAMLError as error:
        raise PipelineError(error) from error
    except Exception as error:  # each scalar type has its own errors, as 2026-13-45 has as a date
        raise PipelineError(
            f"a value is invalid for its implicit type; quote it: {error}"
        ) from error
    if not isinstance(tree, dict):
        raise PipelineError("expected keys such as `tasks` and `sources`")
    return tree


@cache
def parse_yaml_mapping(content: bytes) -> dict[Any, Any]:
    """Return a top-level mapping through libyaml, which is fast enough for 50 revisions.

    Callers share the result, and must not modify it.

    Raises:
        ValueError: `content` is not a YAML mapping.
    """
    try:
        _require_within_limits(content)
        tree = yaml.load(content, _Yaml12Loader)
    except Exception as error:  # each scalar type has its own errors
        raise ValueError("not YAML") from error
    if not isinstance(tree, dict):
        raise ValueError("not a mapping")
    return tree


def _create_round_trip_parser() -> YAML:
    parser = YAML()
    parser.preserve_quotes, parser.width = True, 100
    parser.indent(sequence=4, offset=2)
    return parser


def load_yaml_document(path: Path) -> YamlDocument:
    """Load a file for editing, with its comments."""
    return _create_round_trip_parser().load(path)


def save_yaml_document(document: YamlDocument, path: Path) -> None:
    with io.StringIO() as text:
        _create_round_trip_parser().dump(document, text)
        write_file(path, text.getvalue())


def set_dotted_keys(document: YamlDocument, changes: Mapping[str, Any]) -> YamlDocument:
    """Set keys such as `kws.train.epochs` in place, and return `document`."""
    for key, value in changes.items():
        *parents, last = key.split(".")
        reduce(getitem, parents, document)[last] = value
    return document
