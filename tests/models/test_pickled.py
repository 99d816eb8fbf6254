import os

import pytest
import torch

from jdsr.models.pickled import load_pickled


def save_old(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)
    return path


def test_a_file_from_before_torch_1_6_gives_its_tensors_of_every_type_and_view(tmp_path):
    shared = torch.rand(4, 6)
    tensors = {"part": shared[1:, ::2], "turned": shared.T, "parameter": torch.nn.Parameter(torch.rand(2))}
    tensors |= {str(kind): (5 * shared).to(kind) for kind in (torch.half, torch.bfloat16, torch.int64, torch.bool)}
    stored = {"params": torch.nn.BatchNorm2d(3).state_dict(), "others": tensors, "epoch": 3}
    torch.testing.assert_close(load_pickled(save_old(stored, tmp_path / "old.pth")), stored, rtol=0, atol=0)


def test_an_old_file_runs_nothing_and_is_never_read_in_part(tmp_path):
    class Errand:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(ValueError, match="mkdir"):
        load_pickled(save_old({"weight": Errand()}, tmp_path / "objects.pth"))
    assert not (tmp_path / "made").exists()
    cut = save_old({"weight": torch.rand(9)}, tmp_path / "cut.pth")
    cut.write_bytes(cut.read_bytes()[:-4])
    with pytest.raises(ValueError, match="cut short"):
        load_pickled(cut)
