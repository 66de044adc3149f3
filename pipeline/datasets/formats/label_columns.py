"""The conventional names of a label table's columns, as `normalize_column_name` spells them.

Each list is in order of preference.
"""

import re
from collections.abc import Container, Iterable
from itertools import product


def _combine_words(prefixes: str, suffixes: str) -> list[str]:
    """Return each prefix alone, and with each suffix."""
    return list(map("".join, product(prefixes.split(), ["", *suffixes.split()])))


def _list_time_columns(prefixes: str) -> list[str]:
    units = "s sec secs seconds ms time times timesec timeseconds timems"
    return _combine_words(prefixes, units)


FILE_COLUMNS = [
    *_combine_words("file", "name"),
    *_combine_words("path filepath fname slicefilename audio wav recording", ""),
    *_combine_words("beginpath beginfile infile audiofile wavfile soundfile", "name path"),
]
# Any of these may hold file names, which its cells must confirm.
POSSIBLE_FILE_COLUMN = re.compile(r".*(file|path|id|name|url)s?|clip|sample|key")

MANIFEST_LABEL_COLUMNS = _combine_words(
    "label category class classname species word keyword activity gesture", ""
)
EVENT_LABEL_COLUMNS = _combine_words(
    "label annotation species class commonname speciescode type calltype", ""
)
MULTI_LABEL_COLUMNS = _combine_words("labels eventlabels classes categories tags", "")
OTHER_LABEL_COLUMNS = [
    *MULTI_LABEL_COLUMNS,
    *_combine_words("primary event scene class activity gesture sound", "label name"),
    *_combine_words("labelname commonname scientificname speciesname emotion genre command", ""),
    *_combine_words("intent action exercise tag annotation choice target", ""),
    *_combine_words("label class category species activity gesture", "id code"),
]
SENSOR_LABEL_COLUMNS = _combine_words(
    "label labels class activity act gesture category action exercise movement annotation",
    "name label id code",
)
FAULT_COLUMNS = _combine_words("anomaly isanomaly fault isfault failure", "flag label type")
TRANSCRIPT_COLUMNS = _combine_words("sentence transcript transcription text phrase", "")

# These are used even if the layout names no `group_column`.
DEFAULT_GROUP_COLUMNS = _combine_words(
    "group speaker speakerid subject subjectid participant person user recordist session srcfile "
    "fsid",
    "",
)
GROUP_COLUMNS = [
    *_combine_words(
        "group speaker spk talker subject subj participant person user client actor volunteer "
        "patient performer reader recordist author uploader session",
        "id name no nr num number code index idx",
    ),
    *_combine_words(
        "srcfile sourcefile sourcerecording fsid identifier ytid youtubeid videoid", ""
    ),
]
MACHINE_COLUMNS = _combine_words("unit engine machine asset device run", "id name no nr num number")
SPLIT_COLUMNS = _combine_words("split set subset partition", "")

START_COLUMNS = _list_time_columns("start begin onset tmin")
END_COLUMNS = _list_time_columns("end stop offset tmax")
OFFSET_COLUMNS = _list_time_columns("offset")  # a start, where a duration replaces the end
DURATION_COLUMNS = _list_time_columns("duration")
RAVEN_START_COLUMN, RAVEN_OFFSET_COLUMN = "begintimes", "fileoffsets"

KNOWN_COLUMNS = {
    *FILE_COLUMNS,
    *MANIFEST_LABEL_COLUMNS,
    *EVENT_LABEL_COLUMNS,
    *OTHER_LABEL_COLUMNS,
    *TRANSCRIPT_COLUMNS,
    *GROUP_COLUMNS,
    *SPLIT_COLUMNS,
    *START_COLUMNS,
    *END_COLUMNS,
}


def find_column(columns: Container[str], names: Iterable[str]) -> str | None:
    """Return the first of `names` that is among `columns`."""
    return next((name for name in names if name in columns), None)
