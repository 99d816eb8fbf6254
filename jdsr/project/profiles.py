"""Choosing the active profile. params.yaml is edited as text, so its comments, anchors and merges stay as written."""

import itertools
import json
import os
import re
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, YAMLError

from jdsr.base.atomic import write_bytes
from jdsr.errors import JdsrError
from jdsr.settings import Params, load_yaml, suggest

PHOTOS = "photos"


def use_profile(params_path: Path, name: str) -> str | None:
    """If `active` was written by hand, it is saved as a profile, whose name is returned."""
    params = Params(params_path)
    _check_profile(params, params_path, name)
    return _activate(params_path, params.text, name)


def use_photos(params_path: Path, folder: Path) -> str | None:
    """Activate the photos profile on a folder. One inside the project is named relatively, to move with it."""
    folder, project = folder.expanduser().resolve(), params_path.resolve().parent
    if not folder.is_dir():
        raise JdsrError(f"{folder}: no such folder; give the one that holds your photographs")
    try:
        path = os.fsencode(folder.relative_to(project) if project in folder.parents else folder).decode()
    except UnicodeDecodeError:
        raise JdsrError(f"{folder}: params.yaml cannot hold this name, which is not UTF-8; rename it") from None
    params = Params(params_path)
    _check_profile(params, params_path, PHOTOS)
    text, root = params.text, _compose(params.text)
    places = _photo_sources(params)
    nodes = {_find(root, "profiles", PHOTOS, "datasets", dataset, "sources", name, "path") for dataset, name in places}
    if None in nodes:
        raise JdsrError(f"{params_path}: a folder source of the {PHOTOS} profile has no `path`; add this key")
    for node in sorted(filter(None, nodes), key=lambda node: -node.start_mark.index):
        start, end = node.start_mark.index, node.end_mark.index
        before = f"&{node.anchor} " if node.anchor else " " * (start == end)
        text = text[:start] + before + _scalar(path) + text[end:]
    return _activate(params_path, text, PHOTOS)


def _check_profile(params: Params, params_path: Path, name: str) -> None:
    known = list(params.get(dict[str, dict], "profiles"))
    if name not in known:
        raise JdsrError(f"{params_path}: there is no profile '{name}'; {suggest(name, known)}")


def _photo_sources(params: Params) -> list[tuple[str, str]]:
    """The dataset and name of each source called photos; failing those, of the one folder that is trained on."""
    folders = {
        (dataset, name): source
        for dataset in params.get(dict[str, dict], f"profiles.{PHOTOS}.datasets")
        for name, source in params.get(dict[str, dict], f"profiles.{PHOTOS}.datasets.{dataset}.sources").items()
        if source.get("kind") == "folder"
    }
    if named := [place for place in folders if place[1] == PHOTOS]:
        return named
    trained = [place for place, source in folders.items() if source.get("split") not in ("valid", "test")]
    if len({str(folders[place].get("path")) for place in trained}) != 1:
        found = ", ".join(sorted({name for _, name in trained})) or "none"
        raise JdsrError(
            f"profiles.{PHOTOS}: needs one folder source to train on, to take this path (found: {found}); "
            f"set `path` in params.yaml yourself, then run `jdsr use {PHOTOS}` with no folder"
        )
    return trained


def _activate(params_path: Path, original: str, name: str) -> str | None:
    wanted, saved = load_yaml(original, params_path), None
    # YAML's end marker, `...`, would shut out a line added after it.
    text, active = _take_active(re.sub(r"^\.\.\.\s*\Z", "", original.removesuffix("\n") + "\n", flags=re.M))
    profiles = wanted["profiles"]
    if active and not re.match(r"\s*\*", active) and wanted["active"] not in (None, *profiles.values()):
        saved = _free_name(wanted["active"], profiles)
        text, profiles[saved] = _add_profile(text, saved, active), wanted["active"]
    wanted["active"] = profiles[name]
    # An edit of text can go wrong in a layout that we did not foresee, so the result must prove itself.
    try:
        text, anchor = _anchored(text, name)
        comment = re.match(r" *\*\S+( +#.*)", active)
        text += f"active: *{anchor}{comment[1] if comment else ''}\n"
        is_right = load_yaml(text, params_path) == wanted
    except (JdsrError, YAMLError):
        is_right = False
    if not is_right:
        raise JdsrError(
            f"{params_path}: left alone, as its layout cannot be edited safely; "
            f"mark the profile as `{name}: &{name}` yourself, and end the file with `active: *{name}`"
        )
    line_end = "\r\n" if b"\r\n" in params_path.read_bytes() else "\n"
    write_bytes(params_path.resolve(), text.replace("\n", line_end).encode())
    return saved


def _take_active(text: str) -> tuple[str, str]:
    """The text without its `active` entry, and what followed that entry's colon."""
    start, end = _section(text, "active")
    return text[:start] + text[end:], text[start:end].partition(":")[2]


def _section(text: str, name: str) -> tuple[int, int]:
    """Where a top-level entry starts and ends, less the blank lines and unindented comments before the next."""
    keys = [key for key, _ in _compose(text).value]
    starts = [*(key.start_mark.index for key in keys), len(text)]
    for key, start, end in zip(keys, starts, starts[1:], strict=False):
        if key.value == name:
            lines = text[start:end].splitlines(keepends=True)
            while not lines[-1].strip() or lines[-1].startswith("#"):
                lines.pop()
            return start, start + len("".join(lines))
    return len(text), len(text)


def _free_name(active: Any, profiles: dict) -> str:
    own = str(active.get("name")) if isinstance(active, dict) and "name" in active else ""
    stem = own if re.fullmatch(r"[A-Za-z][\w-]*", own, re.ASCII) and _scalar(own) == own else "saved"
    names = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
    return next(name for name in names if name not in profiles)


def _add_profile(text: str, name: str, body: str) -> str:
    indent = " " * _find(_compose(text), "profiles").value[0][0].start_mark.column
    _, end = _section(text, "profiles")
    return text[:end] + "\n" + textwrap.indent(f"{name}:{body}", indent) + text[end:]


def _anchored(text: str, name: str) -> tuple[str, str]:
    """Give a profile an anchor if it has none: `dvc exp run -S` drops those that nothing refers to."""
    profiles = _find(_compose(text), "profiles")
    profile = _find(profiles, name)
    if profile.anchor:
        return text, profile.anchor
    names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
    anchor = next(anchor for anchor in names if not re.search(rf"&{re.escape(anchor)}\s", text))
    key = next((key for key, value in profiles.value if value is profile), profiles)
    colon = text.find(":", key.end_mark.index) + 1
    return f"{text[:colon]} &{anchor}{text[colon:]}", anchor


def _compose(text: str) -> MappingNode:
    return YAML(typ="safe", pure=True).compose(text)


def _find(node: Node, *keys: str) -> Any:
    """The node that YAML takes for these keys, through aliases and `<<` merges; None if there is none."""
    if not keys:
        return node
    entries = {key.value: value for key, value in node.value}
    if keys[0] in entries:
        return _find(entries[keys[0]], *keys[1:])
    merged = entries.get("<<")
    parents = [] if merged is None else [merged] if isinstance(merged, MappingNode) else merged.value
    holder = next((parent for parent in parents if _find(parent, keys[0]) is not None), None)
    return None if holder is None else _find(holder, *keys)


def _scalar(text: str) -> str:
    """In quotes, unless YAML is sure to read it as this very text and not as a date, a number or a truth."""
    is_plain = re.fullmatch(r"[A-Za-z/][\w/.-]*", text) and text.lower() not in ("null", "true", "false")
    return text if is_plain else json.dumps(text, ensure_ascii=False)
