"""Reduces the teachers' features to the embedding that the backbone learns."""

import numpy as np
import torch

from pipeline.networks.classifier import limit_threads
from pipeline.params.pretraining import PretrainingProjectParams
from pipeline.pretraining.paths import BackbonePaths
from pipeline.pretraining.shards import read_teacher_features
from pipeline.pretraining.sound.targets import compute_scene_targets
from pipeline.pretraining.speech.corpus import PretrainingCorpus
from pipeline.pretraining.speech.targets import compute_targets
from pipeline.stages.pretraining import run_pretraining_stage


def main(params: PretrainingProjectParams, name: str) -> None:
    limit_threads()
    recipe, paths = params.blocks[name], BackbonePaths.from_task(name)
    torch.manual_seed(recipe.data.seed)
    if recipe.kind == "speech":
        corpus = PretrainingCorpus.open(paths.corpus_directory)
        features = read_teacher_features(paths.teacher_directory)
        targets = compute_targets(corpus, features, recipe.model.embedding_size)
    else:
        targets = compute_scene_targets(paths.teacher_directory, recipe.model.embedding_size)
    np.save(paths.targets, targets.numpy())


if __name__ == "__main__":
    run_pretraining_stage(main)
