"""Resolves the names of commits and DVC experiments, and reads their files in one call to git."""

import io
import re
import subprocess
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from pipeline.common.errors import PipelineError

# DVC's other refs under refs/exps/ are its queue and its temporary refs.
EXPERIMENT_REF = re.compile(r"^(\w+) refs/exps/([0-9a-f]{2})/([0-9a-f]+)/([^/\n]+)$", re.MULTILINE)
type FileContents = dict[Path, bytes]


class Revision(NamedTuple):
    name: str
    commit: str | None


WORKSPACE = Revision("workspace", None)


def _run_git(*arguments: str, input_lines: Iterable[str] = ()) -> bytes:
    stdin = "".join(f"{line}\n" for line in input_lines).encode()
    result = subprocess.run(["git", *arguments], input=stdin, capture_output=True)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").partition("\n")[0]
        raise PipelineError(f"git: {reason.removeprefix('fatal: ')}")
    return result.stdout


def _resolve_commits(names: Sequence[str]) -> list[str | None]:
    queries = (f"{name}^{{commit}}" for name in names)
    output = _run_git("cat-file", "--batch-check=%(objectname)", input_lines=queries).decode()
    return [None if " " in line else line for line in output.splitlines()]  # "NAME missing"


def _list_experiments() -> list[tuple[str, Revision]]:
    """Return every experiment with its base commit, oldest first."""
    refs = _run_git(
        "for-each-ref", "--sort=committerdate", "--format=%(objectname) %(refname)", "refs/exps"
    )
    matches = EXPERIMENT_REF.findall(refs.decode(errors="replace"))
    return [(prefix + suffix, Revision(name, commit)) for commit, prefix, suffix, name in matches]


def _find_experiment(
    name: str, experiments: list[tuple[str, Revision]], head: str | None
) -> Revision:
    """A name is unique only among one commit's experiments. As in DVC, HEAD's take precedence."""
    matches_by_base = {base: revision for base, revision in experiments if revision.name == name}
    if head in matches_by_base:
        return matches_by_base[head]
    if len(matches_by_base) == 1:
        return next(iter(matches_by_base.values()))
    if matches_by_base:
        hashes = ", ".join(f"{revision.commit:.7}" for revision in matches_by_base.values())
        raise PipelineError(f"several experiments are named {name!r}; pass one of {hashes}")
    known_names = [WORKSPACE.name, *(revision.name for _, revision in experiments)]
    hint = "`dvc exp list --all-commits` lists them"
    if similar_names := get_close_matches(name, known_names, 1):
        hint = f"did you mean {similar_names[0]!r}?"
    raise PipelineError(f"no commit or experiment is named {name!r}; {hint}")


def resolve_revisions(names: Sequence[str]) -> list[Revision]:
    """Return the distinct revisions to compare, with the baseline first.

    Args:
        names: If there is one, the workspace is added. If there are none, the result is HEAD, its
            experiments and the workspace.

    Raises:
        PipelineError: A name is unknown or ambiguous, or git fails.
    """
    if invalid_names := [name for name in names if not name.isprintable()]:
        raise PipelineError(f"no commit or experiment is named {invalid_names[0]!r}")
    (head, *commits), experiments = _resolve_commits(["HEAD", *names]), _list_experiments()
    if not names:
        head_experiments = [revision for base, revision in experiments if base == head]
        return [Revision("HEAD", head), *head_experiments, WORKSPACE] if head else [WORKSPACE]
    revisions = []
    for name, commit in zip(names, commits, strict=True):
        if name == WORKSPACE.name:
            revisions.append(WORKSPACE)
        elif commit:
            revisions.append(Revision(name, commit))
        else:
            revisions.append(_find_experiment(name, experiments, head))
    return list(dict.fromkeys([*revisions, WORKSPACE] if len(revisions) == 1 else revisions))


def read_revision_files(
    revisions: Sequence[Revision], paths: Sequence[Path]
) -> dict[Revision, FileContents]:
    """Return the content of `paths` in each revision, omitting the files that it lacks."""
    files: dict[Revision, FileContents] = {revision: {} for revision in revisions}
    requests = [(revision, path) for revision in revisions if revision.commit for path in paths]
    queries = (f"{revision.commit}:./{path.as_posix()}" for revision, path in requests)
    with io.BytesIO(_run_git("cat-file", "--batch=%(objectsize)", input_lines=queries)) as output:
        for revision, path in requests:
            if (size := output.readline().strip()).isdigit():
                files[revision][path] = output.read(int(size) + 1)[:-1]
    if WORKSPACE in files:
        files[WORKSPACE] = {path: path.read_bytes() for path in paths if path.is_file()}
    return files
