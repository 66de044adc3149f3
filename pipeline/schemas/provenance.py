"""The committed record of which recordings a model was trained, calibrated and tested on."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.schemas.manifest import Recording

DIGEST_LENGTH = 10  # hex digits
# By source, split and group: the recordings' truncated digests, separated by spaces.
type RecordingDigests = dict[str, dict[str, dict[str, str]]]


def index_digests(recordings: Iterable[Recording]) -> RecordingDigests:
    """Return the digests of `recordings`, which have been assigned to splits."""
    digests = defaultdict(list)
    for item in recordings:
        digests[item.source, str(item.split), item.group].append(item.digest[:DIGEST_LENGTH])
    index: RecordingDigests = {}
    for (source, split, group), values in sorted(digests.items()):
        index.setdefault(source, {}).setdefault(split, {})[group] = " ".join(sorted(values))
    return index
