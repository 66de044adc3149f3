"""Gives a label to a directory that holds only the numbered audio files of one class."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.datasets.catalog import NON_CLASS_NAME
from pipeline.datasets.formats import audio
from pipeline.datasets.formats.file_discovery import list_files
from pipeline.project.audit.layout_detection import open_dataset
from pipeline.project.audit.path_words import PERSON, SEPARATOR, TAKE_WORDS


def _infer_single_label(directory: Path, dataset_name: str) -> str | None:
    """Return the name that all files have before their session and number, or `dataset_name`."""
    files = list_files(directory)
    if any(len(file.parts) > 1 or file.suffix.lower() not in audio.SUFFIXES for file in files):
        return None
    suffix = re.compile(rf"(?:{SEPARATOR}{PERSON}(?=\D))?[_. (-]*\d+\)?$", re.IGNORECASE)
    prefixes = {suffix.sub("", file.stem) for file in files}
    for name in [*prefixes, dataset_name] if len(prefixes) == 1 else ():
        is_generic = NON_CLASS_NAME.fullmatch(name) or name.casefold() in TAKE_WORDS
        if name and not is_generic and not re.fullmatch(PERSON, name, re.IGNORECASE):
            return name
    return None


@contextmanager
def open_labeled_dataset(path: Path, has_label_pattern: bool) -> Iterator[Path]:
    """As `open_dataset`, but the files of a single class appear in a directory named after it."""
    with open_dataset(path) as directory:
        name = path.resolve().name if path.is_dir() else path.stem
        if has_label_pattern or not (label := _infer_single_label(directory, name)):
            yield directory
            return
        with TemporaryDirectory() as parent_directory:
            Path(parent_directory, label).symlink_to(directory.resolve())
            yield Path(parent_directory)
