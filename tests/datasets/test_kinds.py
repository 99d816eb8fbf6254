"""A training folder as people have them: many colour spaces, depths and formats, and some damage."""

from pathlib import Path

import numpy as np
from PIL import Image

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.probes import REVISIONS, probe_parts
from jdsr.datasets.store import read_index
from jdsr.datasets.truth_cache import RELEASED, TruthCache, save_truth
from jdsr.files.profiles import srgb_profile
from tests.datasets.helpers import folder, left_out, prepared, save, scene, selected
from tests.files.spaces import LOOK, WRITERS, write_all


def prepare_mine(**more):
    save("held/held.png", scene(9))
    return prepared({"mine": folder("mine", "train", **more), "held": folder("held", "valid")}, max_left_out=1)


def truths(dataset):
    return {picture.id: dataset.truth(picture) for picture in dataset.pictures if picture.source == "mine"}


def notes(dataset):
    return " ".join(read_index(dataset.folder / "truth/index.json")["notes"])


def test_every_colour_space_becomes_srgb():
    write_all(Path("mine"))
    found = truths(prepare_mine())
    assert found.keys() == WRITERS.keys()
    assert all(np.abs(pixels.astype(int) - LOOK).max() <= 3 for pixels in found.values())


def test_12_bits_in_16_are_named_with_the_key_that_mends_them(decoded):
    grey = scene(0)[..., 0]
    save("mine/twelve.png", np.rint(grey / 255 * 4095).astype(np.uint16))
    save("mine/sixteen.png", grey.astype(np.uint16) * 257)
    save("mine/night.png", scene(1) // 16)
    assert "are: twelve.png; set the `bits` of source 'mine'" in notes(prepare_mine())
    assert not notes(prepare_mine(bits=16))
    decoded.clear()
    dataset = prepare_mine(bits=12)
    assert not notes(dataset) and "night.png" not in decoded
    assert all(np.array_equal(truths(dataset)[name][..., 0], grey) for name in ("twelve.png", "sixteen.png"))


def test_no_picture_is_passed_over_in_silence():
    for seed, name in enumerate(["a.ppm", "a.tga", "a.jp2"]):
        save(f"mine/{name}", scene(seed))
    save("mine/film.gif", scene(3), save_all=True, append_images=[Image.fromarray(scene(4))])
    Path("mine/layers.psd").write_bytes(b"8BPS" + bytes(99))
    dataset = prepare_mine()
    assert sorted(truths(dataset)) == ["a.jp2", "a.ppm", "a.tga", "film.gif"]
    assert "one frame or page is read of film.gif" in notes(dataset)
    assert "not a picture that jdsr reads" in left_out(dataset)["layers.psd"]


def test_of_what_0_2_0_prepared_only_the_affected_files_are_read_again(decoded):
    for seed, name in enumerate(["a.png", "a.jpg", "a.tif", "a.webp", "a.bmp", "cut.jpg"]):
        save(f"mine/{name}", scene(seed))
    Path("mine/cut.jpg").write_bytes(Path("mine/cut.jpg").read_bytes()[:2000] + b"\xff\xd9")
    save("mine/srgb.tif", scene(6), icc_profile=srgb_profile())
    save("mine/thumbnail.tif", scene(7)[::4, ::4], save_all=True, append_images=[Image.fromarray(scene(7))])
    WRITERS["linear.tif"](Path("mine/linear.tif"))
    cache = TruthCache(DataRuntime())
    for seed, entry in enumerate(selected(mine=folder("mine", "train")).entries):
        save_truth(cache.array(entry, RELEASED[0]), scene(20 + seed), False)
    dataset = prepare_mine()
    assert sorted(decoded) == ["held.png", "linear.tif", "thumbnail.tif"]
    assert list(left_out(dataset)) == ["cut.jpg"] and "damaged" in left_out(dataset)["cut.jpg"]


def test_each_part_of_the_reader_is_watched():
    parts = REVISIONS.keys() - {"shrink", "patches", "rules", "thumbnail", "halve", "fraction"}
    probe = probe_parts(parts, DataRuntime())
    assert {name.split("/")[0] for name in probe if not name.endswith("/revision")} == parts
