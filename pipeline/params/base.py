"""The base class of every block of parameters, and the reader of params.yaml."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PARAMS_PATH
from pipeline.common.yaml_io import load_yaml_mapping

FORMAT_VERSION = 3  # a file without the key `format_version` has version 1
Fraction = Annotated[float, Field(ge=0, le=1)]
Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]  # of a directory, and in C
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
type ProjectKind = Literal["classifier", "language", "pretraining"]


class ParamsBlock(BaseModel):
    """Read-only parameters. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                matches = get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"expected one of {list(cls.model_fields)}"
                hint = f"did you mean '{matches[0]}'?" if matches else hint
                raise ValueError(f"unknown key '{key}'; {hint}")
        return values


def _describe_error(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    detail = error.errors()[0]
    key = ".".join(str(part) for part in detail["loc"] if part != "blocks")
    message = detail["msg"].removeprefix("Value error, ")
    if isinstance(detail["input"], str | int | float):
        message += f", got {detail['input']!r:.60}"
    return f"{key}: {message}" if key else message


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (PipelineError, ValueError, OverflowError, RecursionError) as error:
        raise PipelineError(f"{path}: {' '.join(_describe_error(error).split())}") from error


def _pop_format_version(tree: dict[Any, Any]) -> int:
    if "format_version" not in tree:
        return 1
    if (version := tree.pop("format_version")) not in range(2, FORMAT_VERSION + 1):
        raise PipelineError(
            f"format_version is {version!r}, expected {FORMAT_VERSION}: "
            "install the release of tinyml-pipeline that wrote it"
        )
    return int(version)


def read_format_version(path: Path) -> int:
    """Return the version of a params.yaml.

    Raises:
        PipelineError: The file is not YAML, or its version is unknown.
    """
    with _prefix_errors(path):
        return _pop_format_version(load_yaml_mapping(path))


def read_params[Schema: ParamsBlock](schema: type[Schema], path: Path) -> Schema:
    """Read and validate a params.yaml. Top-level keys that `schema` lacks go into its `blocks`.

    Raises:
        PipelineError: The file is invalid, or needs `tinyml upgrade`.
    """
    with _prefix_errors(path):
        tree = load_yaml_mapping(path)
        if (version := _pop_format_version(tree)) < FORMAT_VERSION:
            raise PipelineError(
                f"has format_version {version}, expected {FORMAT_VERSION}: run `tinyml upgrade`"
            )
        top_level = {key: tree.pop(key) for key in schema.model_fields if key in tree}
        return schema.model_validate({**top_level, "blocks": tree})


def detect_project_kind(project_directory: Path = Path()) -> ProjectKind:
    """Return what a project trains. Each kind has its own parameters and stages."""
    path = project_directory / PARAMS_PATH
    text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    if re.search(r"""(?m)^["']?languages["']? *:""", text):
        return "language"
    return (
        "pretraining"
        if re.search(r"""(?m)^["']?backbones["']? *: *(\[|\n *-)""", text)
        else "classifier"
    )


def require_classifier_project() -> None:
    """Raise PipelineError if the working directory is a project of another kind."""
    if (kind := detect_project_kind()) != "classifier":
        models = "language models" if kind == "language" else "backbones"
        raise PipelineError(f"this command is for classifiers; for {models} use `dvc exp show`")
