"""`tinyml learn`. Its imports are lazy, so that the other commands start fast."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from pipeline.cli.options import JsonOption
from pipeline.common.errors import PipelineError


def learn_objects(
    directory: Annotated[Path, Argument(help="Has a subdirectory of images for each object.")],
    files: Annotated[list[str], Argument(help="The images to classify.")],
    method: Annotated[
        Literal["histograms", "grid"], Option(help="`grid` is the baseline.")
    ] = "histograms",
    as_json: JsonOption = False,
) -> None:
    """Train the firmware's camera learner on images, and classify other images."""
    from pipeline.camera.images import read_frame, read_training_examples
    from pipeline.camera.learner import Learner, extract_features

    learner, has_failed = Learner(read_training_examples(directory), method), False
    for file in files:
        try:
            pixels = read_frame(Path(file))
        except PipelineError as error:
            print(f"error: {file}: {error}", file=sys.stderr)
            has_failed = True
            continue
        label, nearest_label, distance, threshold = learner.classify(extract_features(pixels))
        if as_json:
            print(json.dumps({"file": file, "label": label}))
        else:
            result = label or f"not sure, nearest {nearest_label}"
            print(f"{file}: {result} ({distance / threshold:.0%} of the distance threshold)")
    raise Exit(has_failed)
