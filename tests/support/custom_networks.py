"""The example in docs/custom-networks.md."""

import re

from ruamel.yaml import YAML

from support.paths import ROOT


def read_documented_example():
    """Return the example's Python source and its `model` block."""
    page = (ROOT / "docs/custom-networks.md").read_text("utf-8")
    source, params = (
        re.search(rf"(?s)```{name}\n(.*?)```", page)[1] for name in ("python", "yaml")
    )
    return source, YAML(typ="safe").load(params)["model"]
