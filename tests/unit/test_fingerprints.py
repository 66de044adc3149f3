"""The digests of code and of sources, which decide whether a stage reruns."""

import ast
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.common.files import write_file
from pipeline.common.fingerprints import list_code_paths, normalize_c, parse_python
from pipeline.common.paths import PACKAGE_DIRECTORY, RAW_DIRECTORY
from pipeline.datasets.download.sources import compute_source_digest
from pipeline.params.sources import Credit

PYTHON = 'class A:\n    def f(self):\n        return g("a # b", 1)\n'
C_LINES = [
    "#define F(x) (x + 1)",
    'char *s = "a  /* b */ // c";',
    "char q = '\"';",
    "int a = F(2);",
]
CREDIT = Credit(by="a", licence="b")


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("class A:", '"""Module."""\n# comment\nclass A:\n    """Class."""\n', True),
        ("(self):", '(self):  # comment\n        """Method."""', True),
        ('("a # b", 1)', "(\n'a # b',\n1,\n)", True),
        ("a # b", "a # c", False),
        ("1)", "1.0)", False),
        ("return ", "", False),
    ],
)
def test_only_python_syntax_counts(old, new, is_same):
    before, after = (ast.dump(parse_python(s.encode())) for s in (PYTHON, PYTHON.replace(old, new)))
    assert (before == after) == is_same


@given(st.lists(st.text("ab \"'/#;", max_size=8), min_size=4, max_size=4))
def test_c_comments_do_not_count(comments):
    lines = (f"/* {c}\n{c} */\n{line}  // {c}\n" for line, c in zip(C_LINES, comments, strict=True))
    assert normalize_c("\n".join(lines)) == "\n".join(C_LINES)


@pytest.mark.parametrize(("old", "new"), [("F(x)", "F (x)"), ("a  /", "a /"), ("1)\n", "1) ")])
def test_significant_c_white_space_counts(old, new):
    source = "\n".join(C_LINES)
    assert normalize_c(source.replace(old, new)) != normalize_c(source)


@pytest.mark.parametrize(
    ("stage", "path", "is_used"),
    [
        ("check", "datasets/formats/edge_impulse.py", True),
        ("budget", "runtime/cost.py", True),
        ("evaluate", "compiler/cost.py", True),
        ("folds", "training/loop.py", True),
        ("train", "compiler/cost.py", False),
        ("train", "cli/models.py", False),
        ("export", "report/templates/page/page.css", False),
    ],
)
def test_stage_depends_only_on_code_that_it_uses(stage, path, is_used):
    assert (PACKAGE_DIRECTORY / path in list_code_paths(f"pipeline.stages.{stage}")) == is_used


def test_source_digest_follows_contents_names_parameters_and_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording, table = Path("elsewhere/a.wav"), Path("table.csv")
    write_file(recording, "one")
    write_file(table, "one")
    (RAW_DIRECTORY / "words").mkdir(parents=True)
    (RAW_DIRECTORY / "words/yes").symlink_to(tmp_path / "elsewhere")
    digests = []

    def record_digest(params=CREDIT):
        digests.append(compute_source_digest("words", params, [table]))

    record_digest()
    recording.touch()
    write_file(RAW_DIRECTORY / "words/.DS_Store", "")
    record_digest()
    assert digests.pop() == digests[0]

    status = recording.stat()
    write_file(recording, "two")
    os.utime(recording, ns=(status.st_atime_ns, status.st_mtime_ns))  # as `cp -p` does
    record_digest()
    recording.rename("elsewhere/b.wav")
    record_digest()
    (RAW_DIRECTORY / "words/broken.wav").symlink_to("nowhere")
    record_digest()
    write_file(table, "two")
    record_digest()
    record_digest(Credit(by="c", licence="b"))
    assert len(set(digests)) == 6
