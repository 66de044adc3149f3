"""The labels and groups of sensor tables, from their columns or from a manifest."""

import pytest

from support.listings import (
    get_groups,
    get_labels,
    get_spans,
    list_with_stored_layout,
    write_files,
)


def format_sensor_table(headings, *cells, row_count=50):
    rows = (
        f"{20 * index},{index % 3},0,9.8,{cells[index // row_count]}\n"
        for index in range(row_count * len(cells))
    )
    return f"time,ax,ay,az,{headings}\n{''.join(rows)}"


def test_label_column_segments_each_persons_file(tmp_path):
    table = format_sensor_table("Activity", "sit", "", "walk")
    write_files(tmp_path, texts={f"{name}_1.csv": table for name in ("ann", "bob", "cy")})
    listing = list_with_stored_layout(tmp_path)
    assert get_spans(listing)[:2] == [("ann_1.csv", (0, 1), "sit"), ("ann_1.csv", (2, 3), "walk")]
    assert (len(get_spans(listing)), get_groups(listing)) == (6, {"ann", "bob", "cy"})


def test_one_table_holds_every_user_and_activity(tmp_path):
    rows = (
        f"{user},{activity},{(user * 9000 + offset + index) * 50_000_000},{index % 3},0,9.8;\n"
        for user in (33, 17)
        for offset, activity in ((0, "Jogging"), (40, "Sitting"))
        for index in range(40)
    )
    write_files(tmp_path, texts={"raw.txt": "".join(rows)})
    columns = ["user", "activity", "timestamp", "acc_x", "acc_y", "acc_z"]
    recordings = list_with_stored_layout(tmp_path, columns=columns).catalog.recordings
    assert [(item.group, item.label) for item in recordings] == [
        (user, activity) for user in ("33", "17") for activity in ("Jogging", "Sitting")
    ]


@pytest.mark.parametrize("cells", [("0", "1"), ("unknown", "unknown")])
def test_redundant_label_column_leaves_labels_to_directories(tmp_path, cells):
    texts = {
        f"{label}/{index}.csv": format_sensor_table("label,subject", f"{cell},p{index}")
        for label, cell in zip(("sit", "walk"), cells, strict=True)
        for index in range(2)
    }
    listing = list_with_stored_layout(write_files(tmp_path, texts=texts))
    assert (set(get_labels(listing).values()), get_groups(listing)) == (
        {"sit", "walk"},
        {"p0", "p1"},
    )


def test_manifest_labels_sensor_tables(tmp_path):
    texts = {
        "list.csv": "name,gesture,user\na.csv,lift,ann\nb.csv,shake,bo\n",
        "people.csv": "age\n3\n",
    }
    listing = list_with_stored_layout(write_files(tmp_path, ["logs/a.csv", "logs/b.csv"], texts))
    assert get_labels(listing) == {"logs/a.csv": "lift", "logs/b.csv": "shake"}
    assert [problem.file for problem in listing.catalog.problems] == ["people.csv"]
