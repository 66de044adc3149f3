"""Reads Label Studio's exports, whose cells hold labeled regions as JSON."""

from collections import defaultdict
from typing import Any

from pydantic_core import from_json

from pipeline.common.errors import PipelineError

# The columns that its CSV and JSON-MIN exports add to the task's data and the labels.
BOOKKEEPING_COLUMNS = {"id", "annotator", "annotationid", "createdat", "updatedat", "leadtime"}
Region = tuple[str, str, str]  # a start, an end and a label


def is_task(record: dict[str, Any]) -> bool:
    """Return whether `record` is from the full JSON export, and not from JSON-MIN."""
    return isinstance(record.get("data"), dict) and "annotations" in record


def flatten_task(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a record as in JSON-MIN for each annotation that was not canceled.

    Raises:
        PipelineError: The task is malformed.
    """
    records = []
    try:
        for annotation in task["annotations"]:
            results = defaultdict(list)
            for result in annotation["result"]:
                if "from_name" in result:  # a relation between regions has none
                    results[result["from_name"]].append(result["value"])
            if results and not annotation.get("was_cancelled"):
                cells = {name: _simplify_values(values) for name, values in results.items()}
                records.append(task["data"] | cells | {"annotation_id": annotation.get("id")})
    except (LookupError, TypeError, AttributeError) as error:
        raise PipelineError(f"not a Label Studio task: {error!r}") from error
    return records


def _simplify_values(values: list[dict[str, Any]]) -> object:
    """Return the regions, or the choices or text that apply to the whole recording."""
    if "start" in values[0]:
        return values
    return values[0].get("choices") or values[0].get("text")


def has_regions(cell: str) -> bool:
    """Return whether `cell` looks like a list of regions that have labels."""
    return cell.startswith("[{") and 'labels"' in cell


def parse_regions(cell: str) -> list[Region]:
    """Return each label of each region.

    Raises:
        PipelineError: `cell` is not a list of regions.
    """
    if '"timeserieslabels"' in cell:
        raise PipelineError("time series regions are not supported; expected start and end columns")
    try:
        return [
            (str(region["start"]), str(region["end"]), str(label))
            for region in from_json(cell)
            for label in region.get("labels") or region.get("choices") or [""]
        ]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise PipelineError(
            f"expected regions with a start, an end and labels: {error!r}"
        ) from error
