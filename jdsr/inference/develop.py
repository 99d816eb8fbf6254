"""A mosaic through a network to a finished, upright sRGB picture."""

from pathlib import Path

import numpy as np
import torch

from jdsr.camera.mosaic import Mosaic, Stated, ToSrgb, find_shift, pattern_name
from jdsr.camera.sensor import read_sensor
from jdsr.errors import JdsrError
from jdsr.files.picture import Picture, upright
from jdsr.files.read import is_raw, read_picture
from jdsr.files.write import DEVELOP, SOFTWARE, check_writable, format_of, srgb_profile, write_picture
from jdsr.inference.restorer import Progress, Restorer, new_canvas, paint, to_pixels
from jdsr.models.classical import pad_periodic
from jdsr.models.network import Network

MAX_STOPS = 10
UNDO_ORIENTATION = {6: 8, 8: 6}  # every other orientation undoes itself


class Developer:
    """One model and one set of options, for any number of mosaics. `model` is the network's name in messages."""

    def __init__(self, network: Network, model: str, stated: Stated, exposure: float = 0) -> None:
        if not network.task.cfa:
            raise JdsrError(
                f"model {model} restores {network.task.describe()}, not mosaics; "
                "use it with `jdsr upscale`, or leave out --model"
            )
        if not abs(exposure) <= MAX_STOPS:
            raise JdsrError(f"--exposure: {exposure:g} is out of range; give stops from -{MAX_STOPS} to {MAX_STOPS}")
        self.restorer, self.task = Restorer(network), network.task
        self.model, self.stated, self.exposure = model, stated, exposure

    def develop_array(self, pixels: np.ndarray, output: Path | None = None) -> Picture:
        return self._develop("the array", self.stated.mosaic("the array", pixels), output, None)

    def develop_file(self, path: Path, output: Path | None = None, progress: Progress | None = None) -> Picture:
        if not is_raw(path):
            picture = read_picture(path)
            mosaic = self.stated.mosaic(path, picture.pixels, picture.stored_bits)
        elif self.stated.cfa:
            raise JdsrError(f"{path}: a camera raw, which states its own pattern; leave out --cfa")
        else:
            mosaic = read_sensor(path, self.stated)
        return self._develop(path, mosaic, output, progress)

    def _develop(self, name: object, mosaic: Mosaic, output: Path | None, progress: Progress | None) -> Picture:
        down, right = self._shift(name, mosaic)
        scale, dtype = self.task.scale, _result_type(mosaic, output)
        height, width = upright(mosaic.samples, mosaic.orientation).shape
        if output:
            check_writable(output, max(height, width) * scale, alpha=False)
        pixels = new_canvas(name, (height * scale, width * scale, 3), dtype)
        # A few added rows and columns give every phase of a pattern the one that the network knows.
        observed = pad_periodic(torch.from_numpy(mosaic.encoded())[None, None], self.task.period, down, 0, right, 0)
        as_on_sensor = upright(pixels, UNDO_ORIENTATION.get(mosaic.orientation, mosaic.orientation))
        pieces, origin = self.restorer.pieces(observed), (down * scale, right * scale)
        if mosaic.to_srgb is None and not self.exposure:
            paint(as_on_sensor, pieces, lambda piece: to_pixels(piece, dtype), progress, origin)
        else:
            # Exposure comes last, so that the network sees the noise at the strength that the sensor gave it.
            finish = ToSrgb((np.eye(3) if mosaic.to_srgb is None else mosaic.to_srgb) * 2**self.exposure, dtype)
            paint(as_on_sensor, pieces, lambda piece: finish(piece[0].numpy()), progress, origin)
        picture = Picture(_with_square_pixels(pixels, mosaic), icc=srgb_profile())
        if output:
            write_picture(output, picture, mosaic.shot | {SOFTWARE: DEVELOP})
        return picture

    def _shift(self, name: object, mosaic: Mosaic) -> tuple[int, int]:
        shift, period = find_shift(mosaic.tile, self.task.tile), self.task.period
        if shift is None:
            pattern = pattern_name(mosaic.tile)
            instead = "" if self.stated.cfa else "run `jdsr upscale` on it, which lets LibRaw develop it first, or "
            raise JdsrError(
                f"{name}: its pattern is {pattern}, but model {self.model} is for {pattern_name(self.task.tile)}; "
                f"{instead}give --model one that was trained for {pattern} (task.cfa in params.yaml)"
            )
        if min(mosaic.samples.shape) < period:
            raise JdsrError(f"{name}: smaller than one tile of its pattern; give at least {period}x{period} pixels")
        return shift


def default_model(stated: Stated) -> str:
    """Sensor data is noisy, and sRGB mosaics are made from clean pictures."""
    return "camera" if stated.cfa is None or stated.encoding == "linear" else "joint"


def _result_type(mosaic: Mosaic, output: Path | None) -> np.dtype:
    if output and format_of(output) == "jpg":
        return np.dtype(np.uint8)
    return np.dtype(np.uint16) if mosaic.levels and mosaic.samples.dtype.kind == "u" else mosaic.samples.dtype


def _with_square_pixels(pixels: np.ndarray, mosaic: Mosaic) -> np.ndarray:
    """A few cameras have oblong sites. As LibRaw does, stretch the side that has too few."""
    aspect = mosaic.pixel_aspect if mosaic.orientation < 5 else 1 / mosaic.pixel_aspect
    if aspect == 1:
        return pixels
    import cv2

    return cv2.resize(pixels, None, fx=max(aspect, 1), fy=max(1 / aspect, 1), interpolation=cv2.INTER_CUBIC)
