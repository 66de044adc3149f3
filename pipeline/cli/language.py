"""`tinyml generate`. Its imports are lazy, so that the other commands start fast."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.cli.options import JsonOption


def generate_text(
    model: Annotated[str, Argument(help="A task, its model.bin, or a llama2.c checkpoint.")],
    prompt: Annotated[str, Option(help="The start of the text.")] = "",
    tokenizer_path: Annotated[
        Path | None, Option("--tokenizer", help="The tokenizer of a llama2.c checkpoint.")
    ] = None,
    max_token_count: Annotated[
        int, Option("--tokens", min=0, help="The maximum number of tokens after the prompt.")
    ] = 256,
    greedy: Annotated[bool, Option("--greedy", help="Always take the most likely token.")] = False,
    temperature: Annotated[float | None, Option(help="Default: the model's.")] = None,
    top_p: Annotated[float | None, Option(help="Default: the model's.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**32 - 1, help="Default: random.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Generate text with a language model, through the C runtime."""
    import secrets
    import unicodedata

    from pipeline.language.model_file import load_generator

    generator = load_generator(model, tokenizer_path)
    sampling = generator.get_default_sampling(secrets.randbits(32) if seed is None else seed)
    if greedy or temperature is not None:
        sampling.temperature = 0 if greedy else temperature
    if top_p is not None:
        sampling.top_p = top_p
    # Accents and line ends are normalized as in the training text.
    generator.start_text(unicodedata.normalize("NFC", prompt).replace("\r\n", "\n"), sampling)
    pieces = generator.generate_pieces(max_token_count)
    if as_json:
        text = prompt + "".join(pieces)
        print(json.dumps({"text": text, "tokens": generator.generated_token_count}))
        return
    print(prompt, end="")
    for piece in pieces:
        print(piece, end="", flush=True)
    print()
