"""`jdsr use`, and params.yaml as people write it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from jdsr.cli.main import main
from jdsr.errors import JdsrError
from jdsr.settings import Params

FILE = Path("params.yaml")
TEXT = """\
# Réglages
recipes:
  soap: &soap {optimiser: soap,
      learning_rate: 1e-3}
  unused: &unused {loss: 'mse'}
  mine: &mine
    kind: folder
    path: photos  # at any depth

profiles:
  quick: &quick
    name: quick
    train: {<<: *soap, steps: 400}
  photos: &photos
    name: photos
    datasets:
      one:
        sources: &sources
          holiday: {<<: [*unused, *mine], halvings: 0}
          exam: {kind: folder, path: exam, split: test}
      two: {sources: {<<: *sources}}

# The choice.
active: *quick
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FILE.write_bytes(TEXT.encode())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_last_line_changes(line_end):
    before = TEXT.replace("*quick", "*quick  # for now").replace("\n", line_end).encode()
    FILE.write_bytes(before)
    main(["use", "photos"])
    assert FILE.read_bytes() == before.replace(b"*quick", b"*photos")


@pytest.mark.parametrize(
    ("block", "saved"),
    [
        ("active:\n  <<: *quick\n  # my own\n  train: {<<: *soap, steps: 9}\n", "quick_2"),
        ("active: {name: mine, steps: 9}  # my own", "mine"),
        ("active: &own\n    steps: 9  # my own\n", "saved"),
    ],
)
def test_a_hand_written_block_becomes_a_profile(capsys, block, saved):
    FILE.write_bytes(TEXT.replace("active: *quick\n", block).encode())
    before = Params().values
    main(["use", "photos"])
    assert f"`jdsr use {saved}` brings it back" in capsys.readouterr().out
    assert Params().values["active"] == before["profiles"]["photos"]
    assert "# my own" in Params().text
    main(["use", saved])
    assert Params().values == before | {"profiles": before["profiles"] | {saved: before["active"]}}


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(" &photos", ""),
        TEXT.replace(" &photos", "").replace("&mine", "&photos").replace("*mine", "*photos"),
        TEXT.replace("active: *quick\n", ""),
        "active:\n" + TEXT.replace("active: *quick\n", ""),
        "\ufeff---\n" + TEXT.rstrip(),
        TEXT + "...\n",
    ],
    ids=["no anchor", "anchor taken", "no active", "active first", "byte order mark", "end marker"],
)
def test_other_layouts(text):
    FILE.write_bytes(text.encode())
    before = Params().values
    main(["use", "photos"])
    assert Params().values == before | {"active": before["profiles"]["photos"]}


def test_a_layout_that_cannot_be_edited_is_left_alone():
    FILE.write_text(text := '{"profiles": {"a": {"name": "a"}, "b": {}}, "active": {"name": "a"}}')
    with pytest.raises(SystemExit, match="left alone"):
        main(["use", "b"])
    assert FILE.read_text() == text


@pytest.mark.parametrize("folder", ["trip", "2024-06-30", "2024-30-06", "2024.10", "007", "true", "é, #1: 📷", "a\"'"])
def test_a_renamed_and_merged_source_takes_any_folder(folder):
    Path(folder).mkdir()
    main(["use", "photos", folder])
    for dataset in YAML(typ="safe").load(FILE)["active"]["datasets"].values():  # as DVC reads it
        assert {name: source["path"] for name, source in dataset["sources"].items()} == {
            "holiday": folder,
            "exam": "exam",
        }
    changed = [new for old, new in zip(TEXT.splitlines(), Params().text.splitlines(), strict=True) if old != new]
    assert len(changed) == 2
    assert changed[0].endswith("  # at any depth")


def test_two_folders_to_train_on_are_not_guessed_between():
    FILE.write_bytes(TEXT.replace(", split: test", "").encode())
    with pytest.raises(SystemExit, match="found: exam, holiday"):
        main(["use", "photos", "."])


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("2024-30-06", 'line 8: YAML takes 2024-30-06 for a date.*"2024-30-06"'),
        ("2024-06-30", "line 8: .* in quotes"),
        ("2024.10", r"recipes\.mine\.path: must be text, but YAML reads it as 2024\.1; put it in quotes"),
        ("été", "not in UTF-8"),
    ],
)
def test_a_path_that_yaml_misreads_is_named(written, message):
    FILE.write_bytes(TEXT.replace("é", "e").replace("path: photos", f"path: {written}").encode("cp1252"))
    with pytest.raises(JdsrError, match=message):
        Params().get(str, "recipes.mine.path")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere file names do not follow the locale")
def test_accents_under_an_ascii_locale():
    def python(*arguments):
        environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    Path("été").mkdir()
    assert python("-m", "jdsr", "use", "photos", "été").returncode == 0
    assert Params().get(str, "recipes.mine.path") == "été"
    assert Params().text.startswith("# Réglages")
    code = """if True:
        import os, jdsr.errors, jdsr.settings
        with jdsr.errors.short_errors():
            print(path := jdsr.settings.Params().get(str, "recipes.mine.path"))
            os.listdir(path)"""
    done = python("-c", code)
    assert done.stdout == "\\xe9t\\xe9\n"
    assert done.stderr.endswith("set PYTHONUTF8=1 and run again\n")
