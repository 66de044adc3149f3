"""Computes the teachers' features of the corpus."""

import shutil
from pathlib import Path

import torch

from pipeline.common.files import compute_cache_key
from pipeline.common.fingerprints import compute_fingerprint
from pipeline.datasets.synthetic.signals import RATE_HZ
from pipeline.networks.classifier import limit_threads
from pipeline.networks.tflite_teacher import TfliteTeacher
from pipeline.params.pretraining import PretrainingProjectParams, WhisperParams
from pipeline.params.teachers import TfliteTeacherParams
from pipeline.pretraining.paths import BackbonePaths
from pipeline.pretraining.shards import write_teacher_features
from pipeline.pretraining.sound.scenes import open_scenes
from pipeline.pretraining.speech.corpus import PretrainingCorpus
from pipeline.pretraining.speech.teacher import WhisperTeacher, split_into_pieces
from pipeline.stages.pretraining import run_pretraining_stage


def _encode_speech(params: WhisperParams, paths: BackbonePaths, work_directory: Path) -> None:
    corpus = PretrainingCorpus.open(paths.corpus_directory)
    pieces = (corpus.samples[steps] for steps in split_into_pieces(corpus.speech_clips))
    encode = WhisperTeacher(params).encode_audio
    write_teacher_features(encode, pieces, work_directory, paths.teacher_directory)


def _encode_scenes(
    params: dict[str, TfliteTeacherParams], paths: BackbonePaths, work_directory: Path
) -> None:
    """Each teacher gets a subdirectory. All are loaded first, so that an error comes early."""
    teachers = {name: TfliteTeacher(teacher) for name, teacher in params.items()}
    for name, teacher in teachers.items():
        if not (directory := work_directory / "complete" / name).exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            write_teacher_features(
                lambda scene, model=teacher: torch.tensor(model.embed_audio(scene, RATE_HZ)[None]),  # type: ignore[misc]
                open_scenes(paths.corpus_directory),
                work_directory / "partial",
                directory,
            )
    shutil.rmtree(paths.teacher_directory, ignore_errors=True)
    directory.parent.rename(paths.teacher_directory)


def main(params: PretrainingProjectParams, name: str) -> None:
    limit_threads()  # each piece of audio has its own thread
    recipe, paths = params.blocks[name], BackbonePaths.from_task(name)
    settings = recipe.teacher, compute_fingerprint("pipeline.stages.pretraining.teacher")
    key = compute_cache_key(settings, sorted(paths.corpus_directory.iterdir()))
    work_directory = paths.checkpoint_directory / "teacher" / key
    if recipe.kind == "speech":
        _encode_speech(recipe.teacher, paths, work_directory)
    else:
        _encode_scenes(recipe.teacher, paths, work_directory)
    shutil.rmtree(work_directory.parent)


if __name__ == "__main__":
    run_pretraining_stage(main)
