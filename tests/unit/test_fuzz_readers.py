"""For any mutation of a file, its reader returns a valid result or raises a one-line error."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from pipeline.common.errors import PipelineError
from support.mutations import generate_mutations
from support.reader_cases import CASES

AUDIT_CASES = ("file_names", "member.1.csv", "member.1.wav")  # a bad file is reported, not raised


def is_accepted(name: str, content: bytes) -> bool:
    with TemporaryDirectory() as directory:
        (path := Path(directory, name)).write_bytes(content)
        try:
            CASES[name].check_file(path)
        except PipelineError as error:
            assert "\n" not in str(error)
            return False
    return True


@pytest.mark.filterwarnings("error")  # such as NumPy's warning when a NaN is cast to a sample
@pytest.mark.parametrize("name", CASES)
def test_mutated_file_is_read_or_rejected(name: str) -> None:
    original = CASES[name].create_input()
    assert is_accepted(name, original)
    mutations = generate_mutations(original, CASES[name].mutation_count)
    results = [is_accepted(name, content) for content in mutations]
    assert not all(results) or name in AUDIT_CASES
