"""Trains a backbone."""

import shutil

import numpy as np
import torch

from pipeline.datasets.synthetic.signals import RATE_HZ
from pipeline.networks.backbone import Backbone
from pipeline.networks.classifier import limit_threads
from pipeline.networks.sound_backbone import SoundBackbone
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.params.pretraining import PretrainingProjectParams
from pipeline.pretraining.paths import BackbonePaths
from pipeline.pretraining.sound.distillation import distill_sound_backbone
from pipeline.pretraining.sound.scenes import open_scenes
from pipeline.pretraining.speech.corpus import PretrainingCorpus
from pipeline.pretraining.speech.distillation import distill_speech_backbone
from pipeline.schemas.backbone import BackboneDescription
from pipeline.stages.pretraining import run_pretraining_stage
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.curves import LearningCurves


def main(params: PretrainingProjectParams, name: str) -> None:
    limit_threads()
    recipe, paths = params.blocks[name], BackbonePaths.from_task(name)
    credits = [params.sources[source].credit for source in recipe.data.sources]
    credits += recipe.teacher_credits
    description = BackboneDescription(
        rate_hz=RATE_HZ, frontend=recipe.frontend, model=recipe.model, credits=credits
    )
    checkpoint = Checkpoint.from_inputs(
        paths.checkpoint_directory / "train",
        "pipeline.stages.pretraining.train",
        [recipe.frontend, recipe.model, recipe.train],
        [paths.targets, *sorted(paths.corpus_directory.iterdir())],
    )
    targets = torch.from_numpy(np.load(paths.targets))
    curves = LearningCurves(paths.curves, paths.dvclive_directory, recipe.train.epochs)
    torch.manual_seed(recipe.train.seed)
    backbone: Backbone
    if recipe.kind == "speech":
        backbone, corpus = (
            SpeechBackbone(description),
            PretrainingCorpus.open(paths.corpus_directory),
        )
        epochs = distill_speech_backbone(backbone, corpus, targets, recipe.train, checkpoint)
    else:
        backbone, scenes = SoundBackbone(description), open_scenes(paths.corpus_directory)
        epochs = distill_sound_backbone(backbone, scenes, targets, recipe.train, checkpoint)
    for metrics in epochs:
        curves.add_epoch(metrics)
    backbone.save(paths.backbone)
    shutil.rmtree(checkpoint.path.parent)


if __name__ == "__main__":
    run_pretraining_stage(main)
