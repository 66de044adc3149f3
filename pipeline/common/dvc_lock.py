"""Determines from dvc.lock whether a revision's results are up to date with its parameters.

An experiment that ran only some stages still has the later stages' files from its baseline.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from pipeline.common.paths import PARAMS_PATH
from pipeline.common.yaml_io import parse_yaml_mapping

LOCK_PATH = Path("dvc.lock")
STAGE_START = re.compile(rb"\n(?=  \S)")
CODE_DEPENDENCY = re.compile(rb"\n    - path: pipeline/.*(?:\n      .*)*")


class LockedFile(BaseModel):
    path: str
    md5: str | None = None


class LockedStage(BaseModel):
    deps: list[LockedFile] = Field(default_factory=list)
    params: dict[str, dict[str, Any]] = Field(default_factory=dict)
    outs: list[LockedFile] = Field(default_factory=list)


def _validate_stages(stages: Any) -> dict[str, LockedStage]:
    if not isinstance(stages, dict):
        raise ValueError(f"`stages` is a {type(stages).__name__}, expected a mapping")
    # The `code` stage is omitted, since metrics stay valid for their parameters when code changes.
    return {name: LockedStage.model_validate(stages[name]) for name in stages if name != "code"}


@cache
def _parse_stage(content: bytes) -> dict[str, LockedStage]:
    return _validate_stages(parse_yaml_mapping(CODE_DEPENDENCY.sub(b"", content)))


def _get_dotted_key(params: Any, key: str) -> Any:
    for part in key.split("."):
        params = params.get(part) if isinstance(params, dict) else None
    return params


def select_sources(params: dict[str, Any], task: str) -> dict[str, Any]:
    """Return the entries of `sources` that `<task>.data.sources` names."""
    names, sources = _get_dotted_key(params, f"{task}.data.sources"), params.get("sources")
    if not isinstance(names, dict) or not isinstance(sources, dict):
        return {}
    return {name: sources.get(name) for name in names}


def _find_changed_key(stage: str, locked: dict[str, Any], params: dict[str, Any]) -> str | None:
    """Return a key whose value in `params` differs from the one that the stage ran with."""
    if "sources" in locked:  # DVC records every source, but the stage reads only its task's
        keys = [f"sources.{name}" for name in select_sources(params, stage.partition("@")[2])]
        locked = {key: _get_dotted_key(locked, key) for key in keys}
    return next((key for key in locked if _get_dotted_key(params, key) != locked[key]), None)


@dataclass(frozen=True)
class DvcLock:
    stages: dict[str, LockedStage]
    producers: dict[str, tuple[str, LockedFile]]  # each output's stage and digest, by its path

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Parse one stage at a time, with a cache, since revisions share most of their stages.

        Raises:
            ValueError: `content` is not a valid dvc.lock.
        """
        try:
            parts = map(_parse_stage, STAGE_START.split(content)[1:])
            stages = {name: stage for part in parts for name, stage in part.items()}
        except ValueError:  # an alias may point into another stage
            stages = {}
        stages = stages or _validate_stages(parse_yaml_mapping(content).get("stages"))
        producers = {out.path: (name, out) for name, stage in stages.items() for out in stage.outs}
        return cls(stages, producers)

    def has_output(self, path: Path, content: bytes) -> bool:
        """Return whether a stage is recorded to have written `content` to `path`."""
        producer = self.producers.get(path.as_posix())
        digest = hashlib.md5(content, usedforsecurity=False).hexdigest()
        return producer is not None and producer[1].md5 == digest

    def get_stale_reason(
        self, path: Path, content: bytes, params: dict[str, Any] | None
    ) -> str | None:
        """Return why a stage's output is stale, or None if it is up to date.

        Args:
            params: The revision's params.yaml without migration, which is how DVC recorded it.
                With None, only the stages' input files are checked.
        """
        if not self.has_output(path, content):
            return f"{path.name} is not the one that {LOCK_PATH} records"
        stage_names = [self.producers[path.as_posix()][0]]
        for name in stage_names:  # the list grows to include every upstream stage
            locked_params = self.stages[name].params.get(PARAMS_PATH.name, {})
            if params is not None and (key := _find_changed_key(name, locked_params, params)):
                return f"{name} has not run since {key} changed"
            for dependency in self.stages[name].deps:
                upstream_name, output = self.producers.get(dependency.path, (name, dependency))
                if output.md5 != dependency.md5:
                    return f"{name} has not run since {upstream_name} did"
                if upstream_name not in stage_names:
                    stage_names.append(upstream_name)
        return None
