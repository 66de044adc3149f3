"""Builds a new project's params.yaml from the defaults and presets, with their comments."""

from collections.abc import Sequence

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PACKAGE_DIRECTORY, PARAMS_PATH, TEMPLATE_DIRECTORY
from pipeline.common.yaml_io import YamlDocument, load_yaml_document, set_dotted_keys

TEMPLATES = PACKAGE_DIRECTORY / "project/templates"
PRESET_PATHS = {path.stem: path for path in sorted(TEMPLATES.glob("presets/*.yaml"))}
LANGUAGE_PRESET_PATHS = {
    path.stem: path for path in sorted(TEMPLATES.glob("language_presets/*.yaml"))
}
BACKBONE_PRESET_PATHS = {
    path.stem: path for path in sorted(TEMPLATES.glob("backbone_presets/*.yaml"))
}
# These select models, so they may join a preset that selects data.
REFERENCE_PRESET, SMALLEST_PRESET = "reference", "smallest"
SPECIES_PRESET = "california"


def load_recipe(name: str) -> YamlDocument:
    """Return the parameters, or dotted changes to them, in templates/recipes/`name`.yaml."""
    return load_yaml_document(TEMPLATES / f"recipes/{name}.yaml")


def rename_task(params: YamlDocument, name: str) -> None:
    """Rename the only task of `params` in place."""
    (old_name,) = tasks = params["languages" if "languages" in params else "tasks"]
    if name == old_name:
        return
    params[name] = params.pop(old_name)
    if isinstance(tasks, list):
        tasks[0] = name
    else:
        tasks[name] = tasks.pop(old_name)


def remove_unused_blocks(params: YamlDocument) -> YamlDocument:
    """Remove the blocks and sources that no task uses, so that they are not downloaded."""
    for block in params.keys() - {"format_version", "tasks", "sources", *params["tasks"]}:
        del params[block]
    used_sources = {name for task in params["tasks"] for name in params[task]["data"]["sources"]}
    for name in params["sources"].keys() - used_sources:
        del params["sources"][name]
    return params


def load_preset_params(presets: Sequence[str]) -> YamlDocument:
    """Return the default parameters with the presets applied.

    Raises:
        PipelineError: A preset is unknown, or several select the data.
    """
    if unknown := set(presets) - PRESET_PATHS.keys():
        names = ", ".join([*PRESET_PATHS, *LANGUAGE_PRESET_PATHS, *BACKBONE_PRESET_PATHS])
        raise PipelineError(f"unknown preset '{min(unknown)}', expected one of {names}")
    if len(data_presets := set(presets) - {REFERENCE_PRESET, SMALLEST_PRESET}) > 1:
        names = " and ".join(sorted(data_presets))
        raise PipelineError(f"the presets {names} each select the data; give only one")
    params = load_yaml_document(TEMPLATE_DIRECTORY / PARAMS_PATH)
    if set(presets) - {SPECIES_PRESET}:
        set_dotted_keys(params, load_recipe("from_scratch"))
    base = {SMALLEST_PRESET}.intersection(presets)
    for preset in [*base, *data_presets, *{REFERENCE_PRESET}.intersection(presets)]:
        set_dotted_keys(params, load_yaml_document(PRESET_PATHS[preset]))
    return remove_unused_blocks(params)
