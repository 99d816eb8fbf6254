from pathlib import Path

import numpy as np
import pytest
import torch

from jdsr.datasets.store import Dataset
from jdsr.imaging.cfa import cfa_tile, sample_mosaic
from jdsr.imaging.resize import resize
from jdsr.models.network import to_array
from jdsr.selftest.subjects import Blocks
from jdsr.task import Task
from jdsr.training.batches import Batches
from jdsr.training.feed import Feed
from jdsr.training.recipe import Recipe
from jdsr.training.worker import Worker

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


def fed(recipe, first=0):
    return list(Feed(Dataset(MOSAICS), recipe, Worker(torch.device("cpu"))).from_step(first))


def test_echoes_are_the_rggb_mosaics_of_their_targets_in_all_eight_turns():
    batches = fed(Recipe(steps=8 * 32, batch=1, echoes=8, **VARIED))
    for inputs, targets, _ in batches[:16]:
        expected = sample_mosaic(resize(to_array(targets)[0], 24, 24), cfa_tile("RGGB"))
        assert np.abs(to_array(inputs)[0] - expected)[2:-2, 2:-2].mean() < 1 / 255
    assert len({(inputs.stride(), targets.stride()) for inputs, targets, _ in batches}) == 1
    first = batches[0][1].flatten().sort().values
    echoes = {step: each[1] for step, each in enumerate(batches) if torch.equal(each[1].flatten().sort().values, first)}
    assert len({target.numpy().tobytes() for target in echoes.values()}) == len(echoes) == 8
    assert np.diff(list(echoes)).min() > 30


@pytest.mark.parametrize("echoes", [1, 3, 8])
def test_echoes_depend_on_the_step_and_not_on_where_a_run_resumed(echoes):
    recipe = Recipe(steps=21, batch=2, echoes=echoes, **VARIED)
    for whole, resumed in zip(fed(recipe)[13:], fed(recipe, 13), strict=True):
        assert torch.equal(whole[0], resumed[0]) and torch.equal(whole[1], resumed[1])


def test_patterns_prefer_a_faint_fence_to_strong_noise():
    dataset = Blocks(Task(scale=1), 32)
    noise = np.random.default_rng(0).integers(64, 192, (64, 64, 3), dtype=np.uint8)
    fence = np.broadcast_to(np.resize(np.uint8([108, 148, 128]), 64)[:, None], (64, 64, 3))
    dataset.arrays |= {f"{part}/{n}": each for part in ("truth", "inputs/x1") for n, each in enumerate([noise, fence])}

    def fences(**choice):
        targets = Batches(dataset, Recipe(steps=1, batch=40, crops="random", **choice))[0][1]
        return int((targets.std(2).amax((1, 2)) < 1e-6).sum())

    assert fences(patterns=1) == 40 and fences(candidates=8) < 3
