"""Migrates params.yaml from each released format, as text, so that comments and layout stay."""

import re
from collections.abc import Iterator

import yaml

from pipeline.errors import PipelineError

TABLE_KEYS = ("download", "table"), ("download", "pinned"), ("layout", "table")
OBSOLETE_COMMENTS = re.compile(
    r"^# Each task, and the sources that it reads(: two to four, or a lone source twice\.|\. DVC "
    r"cannot turn a list .*\n# dependencies, so name two to four sources here, .* twice\.)$",
    re.MULTILINE,
)
TASKS_COMMENT = (
    "# The tasks to build. Each has a block below, which lists its sources in `data.sources`."
)
VERSION_LINE = "format_version: 2  # of this file; `tinyml upgrade` migrates older versions"


def _find_nodes(node: yaml.Node | None, *keys: str) -> Iterator[yaml.Node]:
    """Yield the values at a path of keys, in which "*" matches any key."""
    if node and not keys:
        yield node
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if keys[0] in ("*", key.value):
                yield from _find_nodes(value, *keys[1:])


def _move_table_paths(root: yaml.Node, lines: list[str]) -> None:
    """sources/ becomes data/sources/."""
    nodes = (node for keys in TABLE_KEYS for node in _find_nodes(root, "sources", "*", *keys))
    positions = {
        (node.end_mark.line, node.end_mark.column)
        for node in nodes
        if re.match(r"(\./)?sources/", str(node.value))
    }
    for row, end in sorted(positions, reverse=True):
        start = [*re.finditer(r"""(?<![^\s"'])(\./)?(?=sources/)""", lines[row][:end])][-1]
        lines[row] = f"{lines[row][: start.start()]}data/{lines[row][start.end() :]}"


def _list_task_names(root: yaml.MappingNode, lines: list[str]) -> None:
    """`tasks` maps each task to its sources, which `data.sources` repeats. It becomes a list."""
    for key, tasks in root.value:
        if key.value != "tasks" or not isinstance(tasks, yaml.MappingNode):
            continue
        rows = range(key.start_mark.line, tasks.end_mark.line + bool(tasks.end_mark.column))
        for row in rows:
            entries = ["tasks:"] if row == rows.start else []
            entries += [
                f"  - {name.value}" for name, _ in tasks.value if name.start_mark.line == row
            ]
            code, mark, comment = lines[row].partition("#")
            if code.strip():
                lines[row] = "\n".join(entries) + (f"  #{comment}" if mark else "")


def _migrate_from_1(text: str, root: yaml.MappingNode) -> str:
    lines = text.splitlines()
    _move_table_paths(root, lines)
    _list_task_names(root, lines)
    row = root.value[0][0].start_mark.line
    while row and lines[row - 1].startswith("#"):  # the first key keeps the comment above it
        row -= 1
    lines.insert(row, f"{VERSION_LINE}\n")
    return OBSOLETE_COMMENTS.sub(TASKS_COMMENT, "\n".join(lines) + "\n")


def migrate_params(content: bytes) -> str:
    """Return the text of a params.yaml in the current format.

    Args:
        content: A YAML mapping. If it has a `format_version`, it is returned as it is.

    Raises:
        PipelineError: It is not UTF-8, or not a block mapping.
    """
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PipelineError(f"cannot migrate params.yaml: save it as UTF-8 ({error})") from error
    root = yaml.compose(text, yaml.CSafeLoader)
    if any(_find_nodes(root, "format_version")):
        return text
    if not isinstance(root, yaml.MappingNode) or root.flow_style or root.start_mark.column:
        raise PipelineError("cannot migrate params.yaml: expected one top-level key per line")
    return _migrate_from_1(text, root)
