"""Generates text: C source, pages and cards from templates, and tables for the terminal."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import wcwidth
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from numpy.typing import ArrayLike


def format_c_array(values: ArrayLike) -> str:
    """Return the flattened values as an initializer, wrapped at 100 columns."""
    array = np.ravel(values)
    numbers = ", ".join(map(format_c_float if array.dtype == np.float32 else str, array.tolist()))
    lines = textwrap.fill(
        numbers, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"{{\n{lines}\n}}"


def format_c_initializer(value: Any) -> str:
    """Return a scalar, or nested tuples and lists, as an initializer on one line."""
    if isinstance(value, tuple | list):
        return f"{{{', '.join(map(format_c_initializer, value))}}}"
    return str(value).lower()  # True becomes true


def format_c_float(value: float) -> str:
    """Return the shortest literal of the float32 that is nearest to `value`."""
    return f"{np.float32(value)!s}f"


def format_c_type(dtype: object) -> str:
    """Return the C type of a NumPy type, or of its name."""
    return "float" if str(dtype) == "float32" else f"{dtype}_t"


def format_c_string(text: str) -> str:
    """Return any text as a literal. Octal escapes neutralize quotes, trigraphs and comments."""
    characters = (
        chr(byte) if byte < 128 and (chr(byte).isalnum() or byte in b" _-.") else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def _escape_markdown(text: str) -> str:
    """Return one line that forms no link, emphasis or table. Underscores inside words are safe."""
    return re.sub(r"[\\`*\[\]|~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _render(packages: Sequence[str], name: str, values: dict[str, Any], *, escape: bool) -> str:
    environment = Environment(
        loader=ChoiceLoader([*map(PackageLoader, packages)]),
        autoescape=escape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "array": format_c_array,
        "c_float": format_c_float,
        "c_type": format_c_type,
        "initializer": format_c_initializer,
        "string": format_c_string,
        "markdown": _escape_markdown,
    }
    return environment.get_template(f"{name}.jinja").render(values)


def render_source(package: str, name: str, /, **values: Any) -> str:
    """Render `name`.jinja of the package's templates/, which may include the compiler's."""
    return _render([package, "pipeline.compiler"], name, values, escape=False)


def render_document(package: str, name: str, /, **values: Any) -> str:
    """Render `name`.jinja of the package's templates/, escaped for HTML, as Markdown also needs."""
    return _render([package], name, values, escape=True)


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Return one line per row, with columns padded by display width and two spaces apart.

    Args:
        alignments: For each column, "<" for left or ">" for right.
    """
    widths = [max(map(wcwidth.width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            (wcwidth.ljust if alignment == "<" else wcwidth.rjust)(cell, width)
            for cell, width, alignment in zip(row, widths, alignments, strict=True)
        ).rstrip()
        for row in rows
    ]
