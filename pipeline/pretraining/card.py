"""Renders a backbone's model card."""

import csv
from collections import Counter

from pipeline.common.files import hash_file
from pipeline.common.text import render_document
from pipeline.datasets.synthetic.signals import RATE_HZ
from pipeline.networks.backbone_files import read_backbone
from pipeline.params.pretraining import PretrainingProjectParams
from pipeline.pretraining.paths import BackbonePaths
from pipeline.pretraining.speech.corpus import STEP_LENGTH, PretrainingCorpus


def _sum_speech_hours(paths: BackbonePaths) -> dict[str, float]:
    """Return the duration of each kind of clip."""
    step_counts = Counter[str]()
    for clip in PretrainingCorpus.open(paths.corpus_directory).clips:
        step_counts[clip.kind] += clip.step_count
    return {kind: count * STEP_LENGTH / RATE_HZ / 3600 for kind, count in step_counts.items()}


def render_backbone_card(name: str, params: PretrainingProjectParams, paths: BackbonePaths) -> str:
    """Return Markdown about the trained backbone `name`, its data and its licences."""
    backbone, recipe = read_backbone(paths.backbone), params.blocks[name]
    *_, last_epoch = csv.DictReader(paths.curves.read_text("utf-8").splitlines())
    return render_document(
        "pipeline.pretraining",
        f"{recipe.kind}.md",
        name=name,
        recipe=recipe,
        sources=params.sources,
        backbone=backbone,
        weight_count=sum(weight.numel() for weight in backbone.parameters() if weight.ndim > 1),
        sha256=hash_file(paths.backbone),
        hours=_sum_speech_hours(paths) if recipe.kind == "speech" else {},
        explained_variance=float(last_epoch["validation_accuracy"]),
    )
