import csv
import io
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from jdsr.datasets.sources.raise_photos import read_manifest
from jdsr.errors import JdsrError
from tests.datasets.helpers import manifest_rows, selected, write_manifest


def choose(**settings):
    defaults = {"kind": "raise", "manifest": "RAISE.csv", "landscapes": 10, "others": 5, "valid": 3, "test": 4}
    return selected(r=defaults | settings)


def splits(**settings):
    return {entry.id: entry.split for entry in choose(**settings).entries}


def saved(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("RAISE_all.CSV", content)
        archive.writestr("__MACOSX/._RAISE_all.CSV", b"\0")
    return file.getvalue()


def test_the_real_manifest(real_data):
    path = real_data / "raise/RAISE_2k.csv"
    large = {row.id: row for row in read_manifest(path, "tiff") if row.pixels > 16e6}
    assert (len(large), sum(row.landscape for row in large.values())) == (1441, 499)
    selection = selected(r={"kind": "raise", "manifest": str(path)})
    assert [entry.id for entry in selection.entries] == sorted(large)
    assert Counter(entry.split for entry in selection.entries) == {"train": 1371, "valid": 20, "test": 50}
    assert "4,629 short" in selection.notes[0]


def test_quotas_are_met_from_the_large_pictures():
    write_manifest(90)
    selection = choose()
    numbers = {entry.id: int(entry.id[1:-1], 16) for entry in selection.entries}
    assert len(numbers) == 22 and all(number % 5 != 4 for number in numbers.values())
    assert Counter(numbers[e.id] % 3 == 0 for e in selection.entries if e.split == "train") == {True: 10, False: 5}
    assert not selection.notes


def test_others_make_up_for_missing_landscapes_and_the_note_says_so():
    write_manifest(90)
    selection = choose(landscapes=40, valid=0, test=0)
    assert len(selection.entries) == 45
    assert "24 landscapes and 21 others, 0 short" in selection.notes[0]


def test_held_out_pictures_do_not_depend_on_the_other_counts_or_the_format():
    write_manifest(90)
    held_out = {id: split for id, split in splits().items() if split != "train"}
    assert held_out.items() <= splits(landscapes=1, others=50, valid=9, test=8, format="nef").items()
    assert choose(format="nef").entries[0].download.url.endswith(".NEF")
    assert splits(seed=1) != splits()


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: saved(rows, "utf-8-sig"),
        lambda rows: saved(rows, "utf-16", delimiter="\t"),
        lambda rows: saved([[*row, "Cité"] for row in rows], "cp1252", delimiter=";"),
        lambda rows: saved(rows, lineterminator="\r", quoting=csv.QUOTE_ALL),
        lambda rows: saved([[f" {cell.upper()} " for cell in row] for row in rows], lineterminator="\n"),
        lambda rows: saved([["RAISE"], [], rows[0], [""] * 7, *rows[:0:-1], [], rows[1]]),
        lambda rows: saved([row[::-1] for row in rows]),
        lambda rows: zipped(saved(rows)),
    ],
    ids=["bom", "utf-16", "semicolons", "old mac", "upper case", "sorted, with gaps", "columns moved", "zip"],
)
def test_a_spreadsheet_changes_nothing(save):
    write_manifest(90)
    Path("saved").write_bytes(save(manifest_rows(90)))
    assert splits(manifest="saved") == splits()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"<html>Accept the terms</html>", "has no header with the columns"),
        (lambda text: text.replace(b"L (4288 x 2848)", b"large"), "line 6: 'large' is not a size"),
        (lambda text: text.replace(b"r00000001t,", b"../r1,"), "line 3: '../r1' is not a name"),
        (lambda text: text.replace(b"r00000001t,", b"r00000000t,"), "line 3 lists r00000000t again"),
        (lambda text: text.replace(b"http:", b"file:"), "line 2: .* is not an http address"),
        (lambda text: text.replace(b",", b";"), "line 2 has more cells than the header"),
        (lambda text: zipped(text)[:-30], "damaged"),
        (lambda text: saved(manifest_rows(5)), "4 pictures are above 16 megapixels, too few"),
    ],
)
def test_a_damaged_manifest_is_refused_with_its_place(damage, message):
    Path("RAISE.csv").write_bytes(damage(saved(manifest_rows(30))))
    with pytest.raises(JdsrError, match=f"RAISE.csv: {message}"):
        choose()
