"""A prepared mosaic through a network, to a finished and upright sRGB picture or to a linear DNG."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from jdsr.camera import dng
from jdsr.camera.calibrate import site_gains
from jdsr.camera.mosaic import Mosaic, find_shift, pattern_name, site_planes
from jdsr.camera.prepared import Options, Prepared
from jdsr.errors import JdsrError
from jdsr.files.exif import without_position
from jdsr.files.picture import Picture, upright
from jdsr.files.raw_shot import shot_of
from jdsr.files.write import DEVELOP, SOFTWARE, check_writable, srgb_profile, write_picture
from jdsr.inference.finish import Finish, Window, choose_window, placed, srgb_codes, with_grain
from jdsr.inference.outputs import Result
from jdsr.inference.restorer import Progress, Restorer, new_canvas, paint, to_pixels
from jdsr.models.classical import pad_periodic
from jdsr.models.network import Network

UNDO_ORIENTATION = {6: 8, 8: 6}  # every other orientation undoes itself


class Developer:
    """One set of options, for any number of mosaics. Without a `model`, each gets the shipped one that suits it."""

    def __init__(self, load: Callable[[str], Network], model: str | None, options: Options) -> None:
        self.load, self.model, self.options = load, model, options
        self.restorers: dict[str, Restorer] = {}
        if model:
            self._restorer(model)  # a wrong one is then reported once, and not for each file

    def develop(self, prepared: Prepared, output: Path | None = None, progress: Progress | None = None) -> Result:
        """This uses up `prepared.values`. `output` is only checked."""
        mosaic, model = prepared.mosaic, self.model or default_model(prepared.mosaic)
        restorer = self._restorer(model)
        task, scale = restorer.task, self.options.scale or restorer.task.scale
        down, right = _shift(prepared.name, mosaic, model, task.tile)
        height, width = (side * scale for side in mosaic.samples.shape)
        is_dng, dtype = prepared.kind == "dng", _result_type(mosaic, prepared.kind)
        if output and is_dng:
            dng.check_fits(output, height, width)
        elif output:
            check_writable(output, max(height, width), alpha=False)
        # A DNG lies as the sensor does. Any other picture is painted upright, which spares a turned copy.
        turn = 1 if is_dng else mosaic.orientation
        pixels = new_canvas(prepared.name, (width, height, 3) if turn > 4 else (height, width, 3), dtype)
        as_on_sensor = upright(pixels, UNDO_ORIENTATION.get(turn, turn))

        # Exposure comes last, so that the network sees the noise at the strength that the sensor gave it.
        stops, window = mosaic.baseline + self.options.exposure, Window()
        matrix, stored_stops = _to_stored(prepared) if is_dng else (mosaic.to_srgb * 2**stops, 0)
        if mosaic.levels:
            window = choose_window(prepared.values, task.sees_below_black, np.inf if is_dng else 2**-stops)
        encoded = window.encode(prepared.values) if mosaic.levels else torch.from_numpy(prepared.values)
        # A few added rows and columns give every phase of a pattern the one that the network knows.
        observed = pad_periodic(encoded[None, None], task.period, down, 0, right, 0)
        pieces, origin = restorer.pieces(observed), (down * task.scale, right * task.scale)
        if self.options.denoise < 1:
            pieces = with_grain(pieces, observed, task.tile, task.scale, 1 - self.options.denoise)
        if mosaic.levels or stops or scale != task.scale:
            shrink = task.scale // scale
            codes = np.arange(dng.WHITE + 1, dtype=dtype) if is_dng else srgb_codes(dtype, prepared.tone)
            paint(as_on_sensor, placed(pieces, origin, shrink), Finish(window, shrink, matrix, codes), progress)
        else:
            paint(as_on_sensor, pieces, lambda piece: to_pixels(piece, dtype), progress, origin)

        if (preview := prepared.preview) is not None:
            shown = upright(pixels, mosaic.orientation)
            write = partial(dng.write_dng, codes=pixels, mosaic=mosaic, stops=stops + stored_stops, preview=preview)
            return Result(shown, write, prepared.notes)
        picture = Picture(_with_square_pixels(pixels, mosaic), icc=srgb_profile())
        shot = without_position(shot_of(mosaic.tags)) | {SOFTWARE: DEVELOP}  # finished pictures get shared
        return Result(picture.pixels, lambda path: write_picture(path, picture, shot), prepared.notes)

    def _restorer(self, model: str) -> Restorer:
        if model not in self.restorers:
            network = self.load(model)
            if not network.task.cfa:
                raise JdsrError(
                    f"model {model} restores {network.task.describe()}, not mosaics; "
                    "use it with `jdsr upscale`, or leave out --model"
                )
            scales = [scale for scale in range(1, network.task.scale + 1) if network.task.scale % scale == 0]
            if self.options.scale not in (None, *scales):
                raise JdsrError(
                    f"--scale: model {model} cannot give {self.options.scale}; use {' or '.join(map(str, scales))}"
                )
            self.restorers[model] = Restorer(network)
        return self.restorers[model]


def default_model(mosaic: Mosaic) -> str:
    """Sensor data is noisy, and sRGB mosaics are made from clean pictures."""
    if pattern_name(mosaic.tile) == "X-Trans":
        return "camera_xtrans"
    return "camera" if mosaic.levels else "joint"


def _shift(name: object, mosaic: Mosaic, model: str, wanted: np.ndarray) -> tuple[int, int]:
    if (shift := find_shift(mosaic.tile, wanted)) is None:
        pattern = pattern_name(mosaic.tile)
        fix = f"give --model one that was trained for {pattern} (task.cfa in params.yaml)"
        if pattern in ("Bayer", "X-Trans"):
            fix = "leave out --model"
        elif mosaic.tags.main:
            fix = f"run `jdsr upscale` on it, which lets LibRaw develop it first, or {fix}"
        raise JdsrError(f"{name}: its pattern is {pattern}, but model {model} is for {pattern_name(wanted)}; {fix}")
    return shift


def _to_stored(prepared: Prepared) -> tuple[np.ndarray, float]:
    """The matrix from calibrated light to a DNG's values, and by how many stops it darkens them.

    A DNG's white is the sensor's, by which editors know clipped colours. Only gain maps and floats need more room.
    """
    mosaic, peak = prepared.mosaic, 1.0
    assert mosaic.levels
    if mosaic.opcodes.gain_maps or mosaic.samples.dtype.kind == "f":
        gains, planes = site_gains(mosaic.tile, mosaic.levels), site_planes(prepared.values, len(mosaic.tile))
        peak = max(peak, *(plane.max() / gains[site] for site, plane in planes.items()))
    return np.diag(1 / mosaic.levels.gains / peak), float(np.log2(peak))


def _result_type(mosaic: Mosaic, kind: str | None) -> np.dtype:
    if kind == "jpg":
        return np.dtype(np.uint8)
    is_raw_or_integers = mosaic.tags.main or mosaic.samples.dtype.kind == "u"
    return np.dtype(np.uint16) if kind == "dng" or (mosaic.levels and is_raw_or_integers) else mosaic.samples.dtype


def _with_square_pixels(pixels: np.ndarray, mosaic: Mosaic) -> np.ndarray:
    """A few cameras have oblong sites. As LibRaw does, stretch the side that has too few."""
    aspect = mosaic.pixel_aspect if mosaic.orientation < 5 else 1 / mosaic.pixel_aspect
    if aspect == 1:
        return pixels
    return cv2.resize(pixels, None, fx=max(aspect, 1), fy=max(1 / aspect, 1), interpolation=cv2.INTER_CUBIC)
