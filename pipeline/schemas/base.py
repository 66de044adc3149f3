"""The base class of every stored JSON format."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from pipeline.common.files import write_file


class Record(BaseModel):
    """A stage's output. Its field names are the JSON keys, and fields that are None are omitted."""

    def save(self, path: Path) -> None:
        write_file(path, self.model_dump_json(indent=1, exclude_none=True) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
