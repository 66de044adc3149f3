"""Writes a backbone's model card."""

from pipeline.common.files import write_file
from pipeline.params.pretraining import PretrainingProjectParams
from pipeline.pretraining.card import render_backbone_card
from pipeline.pretraining.paths import BackbonePaths
from pipeline.stages.pretraining import run_pretraining_stage


def main(params: PretrainingProjectParams, name: str) -> None:
    paths = BackbonePaths.from_task(name)
    write_file(paths.card, render_backbone_card(name, params, paths))
    print(f"{paths.card} says how to use the backbone in a task")


if __name__ == "__main__":
    run_pretraining_stage(main)
