"""Reads images as camera frames, and training images from one directory per object."""

import sys
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pipeline.camera.learner import (
    LONG_SIDE_PIXELS,
    MAX_EXAMPLE_COUNT,
    SHORT_SIDE_PIXELS,
    Features,
    Pixels,
    extract_features,
)
from pipeline.common.errors import PipelineError

IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
MAX_MEGAPIXELS = 120
MAX_OBJECT_COUNT = 100
IGNORED_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grayscale, which Pillow would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")


def _resize_to_frame(image: Image.Image) -> Image.Image:
    """Keep the aspect ratio, and crop the ends of an image that is longer than a frame."""
    scale = SHORT_SIDE_PIXELS / min(image.size)
    width, height = (min(round(side * scale), LONG_SIDE_PIXELS) for side in image.size)
    return ImageOps.fit(image, (width, height), Image.Resampling.HAMMING)


def read_frame(path: Path) -> Pixels:
    """Return an image upright, in RGB, and at the size of a camera frame.

    Raises:
        PipelineError: The image is unreadable or too large. The caller prefixes the path.
    """
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=IMAGE_FORMATS) as image,
        ):
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise Image.DecompressionBombError
            draft_size = 2 * LONG_SIDE_PIXELS
            image.draft(None, (draft_size, draft_size))  # a JPEG decodes faster at a reduced size
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(_resize_to_frame(_convert_to_rgb(image)))
    except Image.DecompressionBombError:
        message = f"image exceeds {MAX_MEGAPIXELS} megapixels; save it at a lower resolution"
    except UnidentifiedImageError:
        message = f"unknown image format; save it as one of {', '.join(IMAGE_FORMATS)}"
    except Exception as error:  # each decoder has its own exception types
        message = getattr(error, "strerror", None) or f"corrupt image: {error}"
    raise PipelineError(message)


def _list_visible_entries(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.iterdir()
        if not path.name.startswith(".") and path.name.lower() not in IGNORED_NAMES
    )


def _iterate_files(directory: Path) -> Iterator[Path]:
    for path in _list_visible_entries(directory):
        yield from _iterate_files(path) if path.is_dir() and not path.is_symlink() else [path]


def list_object_images(root: Path) -> dict[Path, list[Path]]:
    """Return the files at any depth in each subdirectory of `root`, without reading them.

    Raises:
        PipelineError: There are no subdirectories or too many, or one has too many files.
    """
    directories = list(filter(Path.is_dir, _list_visible_entries(root))) if root.is_dir() else []
    if not directories:
        raise PipelineError(f"{root} must be a directory with a subdirectory of images per object")
    if len(directories) > MAX_OBJECT_COUNT:
        raise PipelineError(
            f"{root} has {len(directories)} objects, expected at most {MAX_OBJECT_COUNT}"
        )
    paths = {}
    for directory in directories:
        paths[directory] = list(islice(_iterate_files(directory), MAX_EXAMPLE_COUNT + 1))
        if len(paths[directory]) > MAX_EXAMPLE_COUNT:
            raise PipelineError(
                f"{directory} has too many files, expected at most {MAX_EXAMPLE_COUNT} per object"
            )
    return paths


def read_training_examples(root: Path) -> dict[str, list[Features]]:
    """Return each object's features, by directory name. Unreadable files only give a warning.

    Raises:
        PipelineError: The layout is invalid, or an object has no readable image.
    """
    examples: dict[str, list[Features]] = {}
    for directory, paths in list_object_images(root).items():
        features = examples[directory.name] = []
        for path in paths:
            try:
                features.append(extract_features(read_frame(path)))
            except PipelineError as error:
                print(f"warning: {path}: skipped: {error}", file=sys.stderr)
        if not features:
            raise PipelineError(f"{directory} has no readable image")
    return examples
