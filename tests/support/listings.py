"""Writes small datasets, and lists them both as `tinyml new` and as the check stage do."""

import numpy as np
import soundfile

from pipeline.datasets.catalog import list_source
from pipeline.params.sources import LayoutParams
from pipeline.project.audit.layout_detection import list_dataset

SENSOR_TABLE = "time,ax,ay,az\n0,0,0,9.8\n20,0,1,9.8\n40,1,0,9.8\n"


def write_files(directory, names=(), texts=None, duration_s=None):
    """Write a recording for each of `names`, and `texts` by name. Audio is empty by default."""
    contents = {name: SENSOR_TABLE * name.endswith(".csv") for name in names} | (texts or {})
    for name, text in contents.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if duration_s and name in names:
            soundfile.write(path, np.zeros(round(8000 * duration_s)), 8000)
        else:
            path.write_bytes(text.encode() if isinstance(text, str) else text)
    return directory


def list_with_stored_layout(directory, **overrides):
    """Return the listing, after checking that its stored layout alone gives the same recordings."""
    listing = list_dataset(directory, layout_overrides=overrides)
    layout = LayoutParams(**listing.layout)
    stored = list_source(listing.label_directory, "", layout, listing.kind).recordings

    def summarize(item):
        group = item.has_explicit_group and item.group
        return item.file, item.span_s, item.label.casefold(), group, item.allowed

    assert list(map(summarize, stored)) == list(map(summarize, listing.catalog.recordings))
    return listing


def get_labels(listing):
    """Return the label of each file."""
    return {recording.file: recording.label for recording in listing.catalog.recordings}


def get_groups(listing):
    """Return the groups that a table or a path names."""
    return {item.group for item in listing.catalog.recordings if item.has_explicit_group}


def get_problems(listing):
    """Return a line for each problem."""
    return [f"{problem.file}: {problem.reason}" for problem in listing.catalog.problems]


def get_spans(listing, background=False):
    return [
        (item.file.rpartition("/")[2], item.span_s, item.label)
        for item in listing.catalog.recordings
        if (item.label == "background") == background
    ]
