"""Creates a project of language models, from a preset or from the user's text."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.common.errors import PipelineError
from pipeline.common.yaml_io import YamlDocument, load_yaml_document, set_dotted_keys
from pipeline.datasets.formats.file_discovery import list_files
from pipeline.language.corpus import TEXT_SUFFIXES, read_sections, split_sections
from pipeline.language.tokenization import Tokenizer, build_vocabulary
from pipeline.params.language import TextDataParams
from pipeline.project.presets import LANGUAGE_PRESET_PATHS, rename_task
from pipeline.project.repository import initialize_project

DEFAULT_PRESET, TEXT_SOURCE = "verne", "text"
MAX_LISTED_FILE_COUNT = 5
MAX_PASS_COUNT = 10  # over a short text; with more, the network memorizes it


def _configure_for_text(params: YamlDocument, text_directory: Path) -> list[str]:
    """Replace the preset's source with the user's text, and return notes on it."""
    ((task, source),) = params["languages"].items()
    data, train = params[task]["data"], params[task]["train"]
    if train is None:
        raise PipelineError(f"the preset {task} is already trained, and takes no --text")
    data.pop("speaker_oversampling", None)
    del params["sources"][source]
    source_params = {"credit": {"by": "not stated", "licence": "not stated"}}
    set_dotted_keys(
        params, {f"languages.{task}": TEXT_SOURCE, f"sources.{TEXT_SOURCE}": source_params}
    )

    data_params, sections = TextDataParams.model_validate(data), read_sections(text_directory)
    train_sections = split_sections(sections, data_params, None).sections["train"]
    text = "".join(section.text for section in train_sections)
    vocabulary = build_vocabulary(text, data_params.tokens, data_params.vocabulary)
    token_count = len(Tokenizer(vocabulary).encode(text))
    max_steps = MAX_PASS_COUNT * token_count // (train["epochs"] * train["batch"] * train["length"])
    train["steps_per_epoch"] = max(1, min(train["steps_per_epoch"], max_steps))
    skipped = [
        file for file in list_files(text_directory) if file.suffix.lower() not in TEXT_SUFFIXES
    ]
    notes = [
        f"Skipped, as it is not plain text: {file}" for file in skipped[:MAX_LISTED_FILE_COUNT]
    ]
    if len(skipped) > MAX_LISTED_FILE_COUNT:
        notes.append(f"Skipped {len(skipped) - MAX_LISTED_FILE_COUNT:,} more.")
    return [
        *notes,
        f"{len(sections):,} sections, and {token_count:,} {data_params.tokens} to train on.",
        f"Training takes {train['epochs'] * train['steps_per_epoch']:,} steps.",
    ]


def create_language_project(
    directory: Path, presets: Sequence[str], text_directory: Path | None, task: str | None
) -> list[str]:
    """Create the project, and return notes on the text. The arguments are `create_project`'s."""
    if len(set(presets)) > 1 or not set(presets) <= LANGUAGE_PRESET_PATHS.keys():
        raise PipelineError(
            f"language models take one preset of {', '.join(LANGUAGE_PRESET_PATHS)}, "
            f"got {', '.join(presets)}"
        )
    params = load_yaml_document(LANGUAGE_PRESET_PATHS[presets[0] if presets else DEFAULT_PRESET])
    notes = _configure_for_text(params, text_directory) if text_directory else []
    if task or text_directory:
        rename_task(params, task or TEXT_SOURCE)
    initialize_project(directory, params, text_directory, TEXT_SOURCE)
    return notes
