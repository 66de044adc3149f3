"""Adds the public sources of real negatives to a new audio task."""

from pipeline.common.errors import PipelineError
from pipeline.common.paths import TEMPLATE_DIRECTORY
from pipeline.common.yaml_io import YamlDocument
from pipeline.datasets.download.cache import get_cache_directory
from pipeline.datasets.download.sources import read_download_table
from pipeline.datasets.target_filter import find_target_sounds, is_speech_label
from pipeline.project.presets import load_preset_params, load_recipe

SPEECH_RATE_HZ = 16000  # of the two sources of speech


def add_public_negatives(
    params: YamlDocument, task_name: str, has_own_negatives: bool
) -> list[str]:
    """Add the sources that have anything besides the task's targets, and return notes on them.

    A usage or a sampling weight that the task already has for a source is kept.

    Raises:
        PipelineError: The task would have no negatives.
    """
    task, recipe = params[task_name], load_recipe("negatives")
    definitions = load_preset_params([])["sources"]
    usages, targets, notes = task["data"]["sources"], task["data"]["targets"], []
    omitted_contents = set()
    if label := next(filter(is_speech_label, targets), None):
        omitted_contents.add("speech")
        notes.append(f"Speech is not a negative, because '{label}' is a target.")
    table_path = TEMPLATE_DIRECTORY / definitions["esc10"]["download"]["table"]
    sound_labels = {file.parts[0] for file in read_download_table(table_path)}
    if labels := find_target_sounds(sound_labels, targets):
        notes.append(
            f"These sounds may be targets, so they are skipped: {', '.join(sorted(labels))}."
        )
    if labels == sound_labels:
        omitted_contents.add("sounds")

    names = [
        n for n, usage in recipe["usages"].items() if usage["auxiliary"] not in omitted_contents
    ]
    for name in recipe["usages"].keys() - names:
        usages.pop(name, None)
    for name in names:
        params["sources"][name] = definitions[name]
        params["sources"][name]["layout"].update(recipe["layouts"].get(name, {}))
        usages.setdefault(name, recipe["usages"][name])
    weights = {**recipe["weights"], **task["train"].get("negative_sampling_weights", {})}
    task["train"]["negative_sampling_weights"] = {n: weights[n] for n in usages if n in weights}

    if not names:
        if not has_own_negatives:
            raise PipelineError(
                "the targets include every kind of public negative: record a class named background"
            )
        return notes
    notes.insert(
        0,
        f"Real negatives come from {', '.join(names)}, without whatever contains a target. "
        f"`dvc repro` downloads them once per machine, into {get_cache_directory()}.",
    )
    if "speech" not in omitted_contents and task["data"]["sensor"]["rate_hz"] > SPEECH_RATE_HZ:
        notes.append(
            f"That speech has no energy above {SPEECH_RATE_HZ // 2} Hz, so real speech can cause "
            "more false alarms: record some into a class named background."
        )
    return notes
