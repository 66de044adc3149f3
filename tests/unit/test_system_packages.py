import pytest

from support.system_packages import require_library, require_program


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_absent_package_is_named(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(outcome.Exception, match="package g\\+\\+"):
        require_program("g++", "c++")
    (tmp_path / "pkg-config").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "pkg-config").chmod(0o755)
    with pytest.raises(outcome.Exception, match="package libcjson-dev"):
        require_library("libcjson-dev", "libcjson")
