"""Finds and reads a backbone.npz."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_file
from pipeline.common.paths import BACKBONE_FILE_NAME, BUNDLED_BACKBONE_DIRECTORY
from pipeline.networks.backbone import Backbone
from pipeline.networks.sound_backbone import SoundBackbone
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.params.architecture import (
    BackboneReference,
    SpeechBackboneParams,
)
from pipeline.schemas.backbone import BackboneDescription


def read_backbone(path: Path) -> Backbone:
    """Return the backbone that `Backbone.save` wrote, in evaluation mode."""
    try:
        with np.load(path) as arrays:
            description = BackboneDescription.model_validate_json(str(arrays["description"]))
            is_speech = isinstance(description.model, SpeechBackboneParams)
            backbone = SpeechBackbone(description) if is_speech else SoundBackbone(description)
            backbone.load_state(arrays)
    except (BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise PipelineError(
            f"{path} is not a backbone of format 1, as the backbone presets write"
        ) from error
    return backbone.eval()


def _locate_backbone(reference: BackboneReference) -> Path:
    if reference.directory is not None:
        return reference.directory / BACKBONE_FILE_NAME
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(
                str(reference.repository), BACKBONE_FILE_NAME, revision=reference.revision
            )
        )
    except Exception as error:  # the client also propagates its transport's errors
        raise PipelineError(
            f"cannot download {BACKBONE_FILE_NAME} from {reference.repository} on Hugging Face "
            f"({type(error).__name__}); check the name and the connection, or download the file "
            "and name its directory in model.backbone.directory"
        ) from error


def load_backbone[Kind: Backbone](
    reference: str | BackboneReference, expected_type: type[Kind]
) -> Kind:
    """Return the backbone that `model.backbone` names, in evaluation mode.

    Raises:
        PipelineError: Its file is missing or invalid, or has another checksum or kind.
    """
    if isinstance(reference, str):
        path = BUNDLED_BACKBONE_DIRECTORY / reference / BACKBONE_FILE_NAME
    elif not (path := _locate_backbone(reference)).is_file():
        raise PipelineError(f"model.backbone names {path}, which does not exist")
    elif (sha256 := hash_file(path)) != reference.sha256:
        raise PipelineError(
            f"{path} has SHA-256 {sha256}, but model.backbone.sha256 is {reference.sha256}"
        )
    if not isinstance(backbone := read_backbone(path), expected_type):
        raise PipelineError(
            f"{path} is a {backbone.kind} backbone, expected a {expected_type.kind} backbone"
        )
    return backbone
