from pathlib import Path

import numpy as np
import pytest
import torch

from jdsr.datasets.store import Dataset
from jdsr.imaging.cfa import cfa_tile, sample_mosaic
from jdsr.imaging.resize import resize
from jdsr.models.network import to_array
from jdsr.training.batches import Batches
from jdsr.training.recipe import Recipe

MOSAICS = Path("data/mosaics")
VARIED = {"crops": "random", "flips": True, "recolour": 0.5, "candidates": 2}


@pytest.mark.parametrize("world", [2, 3])
def test_ranks_share_out_the_batch_that_one_worker_sees(world):
    recipe = Recipe(steps=1, batch=8, **VARIED)
    whole = Batches(Dataset(MOSAICS), recipe)[5]
    for rank in range(world):
        share = Batches(Dataset(MOSAICS), recipe, rank, world)[5]
        assert torch.equal(share[0], whole[0][rank::world]) and torch.equal(share[1], whole[1][rank::world])


def test_a_batch_depends_on_seed_and_step_alone():
    batches = Batches(Dataset(MOSAICS), Recipe(steps=1, **VARIED))
    first = batches[3][0]
    assert not torch.equal(batches[900][0], first)
    assert torch.equal(batches[3][0], first)
    assert not torch.equal(Batches(Dataset(MOSAICS), Recipe(steps=1, seed=1, **VARIED))[3][0], first)


def test_an_epoch_of_the_grid_shows_each_patch_once():
    count = len(Dataset(MOSAICS).patches)
    batches = Batches(Dataset(MOSAICS), Recipe(steps=1, batch=count))
    first, second = ([patch.numpy().tobytes() for patch in batches[step][1]] for step in (0, 1))
    assert first != second and sorted(first) == sorted(second)
    assert len(set(first)) > 0.99 * count


def test_turned_and_recoloured_inputs_are_still_the_rggb_mosaic_of_their_targets():
    inputs, targets, _ = Batches(Dataset(MOSAICS), Recipe(steps=1, batch=64, **VARIED))[0]
    for observed, truth in zip(to_array(inputs), to_array(targets), strict=True):
        expected = sample_mosaic(resize(truth, 24, 24), cfa_tile("RGGB"))
        assert np.abs(observed - expected)[2:-2, 2:-2].mean() < 1 / 255


@pytest.mark.parametrize("crops", ["grid", "random"])
def test_scales_take_turns_and_stay_aligned(crops):
    batches = Batches(Dataset(Path("data/luma")), Recipe(steps=1, batch=32, crops=crops, flips=True))
    for step, expected in enumerate([4, 2, 3]):
        inputs, targets, scale = batches[step]
        assert scale == expected
        shrunk = np.stack([resize(truth, 48 // scale, 48 // scale) for truth in to_array(targets)])
        assert np.abs(to_array(inputs) - shrunk)[:, 2:-2, 2:-2].mean() < 0.5 / 255
