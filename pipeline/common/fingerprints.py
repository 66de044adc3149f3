"""Fingerprints of the code that a module uses. Comments, docstrings and layout do not count."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from pipeline.common.errors import PipelineError
from pipeline.common.files import compute_cache_key, hash_bytes
from pipeline.common.paths import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY

# The other files that a module reads, as a directory and a glob pattern. A relative directory is
# in the project. The tests check this table against the files that the stages open.
RESOURCES = {
    "pipeline.compiler.codegen": [
        (PACKAGE_DIRECTORY, "compiler/templates/*.jinja"),
        (TEMPLATE_DIRECTORY, "firmware/components/tinyml/include/tinyml/stream.h"),
    ],
    "pipeline.compiler.scalar.layer": [(PACKAGE_DIRECTORY, "compiler/templates/scalar/*.jinja")],
    "pipeline.export.library": [(PACKAGE_DIRECTORY, "export/templates/**/*.jinja")],
    "pipeline.language.bindings": [
        (TEMPLATE_DIRECTORY, "firmware/components/language/**/*.[ch]"),
        (TEMPLATE_DIRECTORY, "firmware/components/common/include/**/*.h"),
        (TEMPLATE_DIRECTORY, "firmware/components/tinyml/include/**/*.h"),
    ],
    "pipeline.language.export": [(PACKAGE_DIRECTORY, "language/templates/*")],
    "pipeline.pretraining.card": [(PACKAGE_DIRECTORY, "pretraining/templates/*")],
    "pipeline.report.page": [(PACKAGE_DIRECTORY, "report/templates/page/*.*")],
    "pipeline.report.results": [(PACKAGE_DIRECTORY, "report/templates/card.md.jinja")],
    "pipeline.runtime.bindings": [
        (Path("firmware"), "components/tinyml/**/*.[ch]"),
        (Path("firmware"), "host/binding.c"),
        (Path("firmware"), "host/**/*.h"),
    ],
    "pipeline.runtime.bundle": [(PACKAGE_DIRECTORY, "runtime/templates/*")],
}
C_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
C_COMMENT = re.compile(rf"({C_LITERAL})|/\*.*?\*/|//[^\n]*", re.DOTALL)
C_SPACING = re.compile(rf"({C_LITERAL})|\s+", re.DOTALL)


def _find_module_path(module: str) -> Path | None:
    """Return None if the name is not that of a module of this package."""
    top, *parts = module.split(".")
    path = PACKAGE_DIRECTORY.joinpath(*parts)
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    # The listing is case-sensitive on every file system, so the class Corpus is not corpus.py.
    return path if top == PACKAGE_DIRECTORY.name and path in _list_module_paths() else None


@cache
def _list_module_paths() -> set[Path]:
    return set(PACKAGE_DIRECTORY.rglob("*.py"))


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def parse_python(source: bytes) -> ast.Module:
    """Return the syntax tree of `source`, without docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return tree


def normalize_c(source: str) -> str:
    """Return `source` without comments, with each run of white space as one character."""
    code = C_COMMENT.sub(lambda match: match[1] or " ", source)
    return C_SPACING.sub(
        lambda match: match[1] or ("\n" if "\n" in match[0] else " "), code
    ).strip()


@cache
def _parse_module(path: Path) -> ast.Module:
    return parse_python(path.read_bytes())


def _iterate_imported_names(path: Path) -> Iterator[str]:
    """Imports inside functions count. Ruff forbids relative imports."""
    if path == PACKAGE_DIRECTORY / "__init__.py":  # it imports the public API only on request
        return
    for node in ast.walk(_parse_module(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield f"{node.module}"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def _find_direct_imports(module: str) -> dict[str, Path]:
    path = _find_module_path(module)
    assert path, module
    names = [module, module.rpartition(".")[0], *_iterate_imported_names(path)]
    return {name: path for name in names if (path := _find_module_path(name))}


def list_code_paths(module: str) -> list[Path]:
    """Return the files of `module` and of its imports at any depth, with their resources."""
    paths, pending = dict[str, Path](), [module]
    while pending:
        imports = _find_direct_imports(pending.pop())
        pending += imports.keys() - paths.keys()
        paths |= imports
    patterns = [resource for name in sorted(paths) for resource in RESOURCES.get(name, ())]
    resources = [path for directory, glob in patterns for path in sorted(directory.glob(glob))]
    return [paths[name] for name in sorted(paths)] + resources


@cache
def _hash_code(path: Path) -> str:
    if path.suffix == ".py":
        text = ast.dump(_parse_module(path))
    else:
        text = path.read_text("utf-8", "surrogateescape")
        text = normalize_c(text) if path.suffix in (".c", ".h") else text
    return hash_bytes(repr((path.name, text)).encode())


def compute_fingerprint(module: str) -> str:
    """Return 16 hex digits that change when the code in `list_code_paths(module)` does."""
    return compute_cache_key([*map(_hash_code, list_code_paths(module))])


def _iterate_import_candidates(tree: ast.Module, path: Path, roots: list[Path]) -> Iterator[Path]:
    """Yield every file that an import statement in `tree`, the code of `path`, could execute."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            directories, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            directories = list(path.parents)[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for directory, name in product(directories, names):
            for part in name.split("."):
                yield directory / f"{part}.py"
                yield (directory := directory / part) / "__init__.py"


def parse_network_modules(network_path: Path) -> dict[Path, ast.Module]:
    """Parse a custom network's file, and the project's modules that it imports at any depth.

    Absolute imports are resolved in the file's directory and in the project's root.

    Raises:
        PipelineError: The file does not exist, or a module has a syntax error.
    """
    if not network_path.is_file():
        raise PipelineError(f"{network_path}: model.path names this file, which does not exist")
    trees, pending = dict[Path, ast.Module](), [network_path]
    while pending:
        path = pending.pop()
        if path in trees or not path.is_file():
            continue
        try:
            trees[path] = parse_python(path.read_bytes())
        except SyntaxError as error:
            location = f"{path}:{error.lineno}" if error.lineno else path
            raise PipelineError(f"{location}: {type(error).__name__}: {error.msg}") from error
        pending += _iterate_import_candidates(trees[path], path, [network_path.parent, Path()])
    return trees


def compute_network_fingerprint(network_paths: Sequence[Path]) -> str:
    """Return a digest of a custom network's modules and of backbones."""
    trees = [
        (path.as_posix(), ast.dump(tree))
        for network_path in network_paths
        if network_path.suffix == ".py"
        for path, tree in parse_network_modules(network_path).items()
    ]
    return compute_cache_key(sorted(trees), (p for p in network_paths if p.suffix != ".py"))
