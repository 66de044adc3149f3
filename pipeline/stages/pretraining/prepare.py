"""Decodes the recordings, and packs them as transcribed speech or mixes them into scenes."""

from pipeline.params.pretraining import PretrainingProjectParams
from pipeline.pretraining.paths import BackbonePaths
from pipeline.pretraining.sound.scenes import SceneMixer, write_scenes
from pipeline.pretraining.speech.corpus import pack_pretraining_corpus
from pipeline.stages.pretraining import run_pretraining_stage


def main(params: PretrainingProjectParams, name: str) -> None:
    output_directory = BackbonePaths.from_task(name).corpus_directory
    if (recipe := params.blocks[name]).kind == "speech":
        pack_pretraining_corpus(recipe.data, params.sources, output_directory)
    else:
        write_scenes(SceneMixer.from_sources(recipe.data, params.sources), output_directory)


if __name__ == "__main__":
    run_pretraining_stage(main)
