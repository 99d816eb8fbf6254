import shutil
import sys
from pathlib import Path

import pytest

from jdsr.base.own_code import OwnCode
from jdsr.errors import JdsrError

LAYOUTS = {
    "beside it": {"nets/net.py": "from blocks import VALUE", "nets/blocks.py": "VALUE = 1"},
    "from the project": {"nets/net.py": "from nets.blocks import VALUE", "nets/blocks.py": "VALUE = 1"},
    "relatively": {"nets/net.py": "from .blocks import VALUE", "nets/blocks.py": "VALUE = 1"},
    "from above": {"lib/nets/net.py": "from ..blocks import VALUE", "lib/blocks.py": "VALUE = 1"},
    "from its package": {"nets/net.py": "from . import VALUE", "nets/__init__.py": "VALUE = 1"},
    "through a third": {
        "my nets/net-v1.2.py": "import numpy\nfrom common import VALUE",
        "common/__init__.py": "from .deep import VALUE",
        "common/deep.py": "VALUE = 1",
    },
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def write(files):
    for name, text in files.items():
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_text(text)
    return [Path("project", name) for name in files]


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_an_imported_file_counts_and_travels(files):
    first, *_, last = write(files)
    code = OwnCode(first)
    before = code.fingerprint()
    for place, file in code.files.items():
        Path("copy", place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path("copy", place))
    last.write_text('"""One."""\nVALUE = (1)  # still')
    assert code.load().VALUE == 1 and OwnCode(first).fingerprint() == before
    last.write_text("VALUE = 2")
    assert OwnCode(first).load().VALUE == 2 and OwnCode(first).fingerprint() != before

    shutil.rmtree("project")
    copy = OwnCode(Path("copy", code.entry))
    assert copy.load().VALUE == 1 and copy.fingerprint() == before


@pytest.mark.parametrize(
    ("text", "message"), [("\nVALUE = (", "line 2"), ("\nimport absent", "line 2: ModuleNotFound")]
)
def test_a_fault_is_named_by_its_file_and_line(text, message):
    first, _ = write({"net.py": "import blocks", "blocks.py": text})
    with pytest.raises(JdsrError, match=rf"blocks\.py, {message}"):
        OwnCode(first).load()
