"""An ordinary picture through a network, keeping its depth, alpha, greyness and colour profile."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from jdsr.errors import JdsrError
from jdsr.files.picture import Picture
from jdsr.files.read import is_raw, read_picture
from jdsr.files.write import SOFTWARE, UPSCALE, check_writable, srgb_profile, write_picture
from jdsr.imaging.colour import GREY_WEIGHTS, to_float
from jdsr.inference.restorer import Progress, Restorer, new_canvas, paint, restore_tiles, to_pixels
from jdsr.models.classical import ENLARGE_HALO, Enlarge
from jdsr.models.network import TILE, Geometry, Network, to_tensor

DEFAULT_MODEL = "x4"


class Upscaler:
    """One model, for any number of pictures. `model` is the network's name in messages."""

    def __init__(self, network: Network, model: str) -> None:
        if network.task.cfa:
            raise JdsrError(
                f"model {model} restores {network.task.describe()}, not photographs; "
                "use it with `jdsr develop`, or leave out --model"
            )
        self.restorer, self.scale = Restorer(network), network.task.scale

    def upscale_array(self, picture: Picture, output: Path | None = None) -> Picture:
        return self._upscale("the array", picture, output, None)

    def upscale_file(self, path: Path, output: Path | None = None, progress: Progress | None = None) -> Picture:
        picture = read_picture(path)
        return self._upscale(path, replace(picture, icc=srgb_profile()) if is_raw(path) else picture, output, progress)

    def _upscale(self, name: object, picture: Picture, output: Path | None, progress: Progress | None) -> Picture:
        (height, width, colours), dtype = picture.pixels.shape, picture.pixels.dtype
        if output:
            check_writable(output, max(height, width) * self.scale, picture.alpha is not None)
        channels = colours + (picture.alpha is not None)
        samples = new_canvas(name, (height * self.scale, width * self.scale, channels), dtype)
        observed = to_tensor(to_float(_without_hidden_colours(picture))).expand(-1, 3, -1, -1)

        def finish(piece: Tensor) -> np.ndarray:
            if picture.grey:
                piece = (piece * piece.new_tensor(GREY_WEIGHTS)[:, None, None]).sum(1, keepdim=True)
            return to_pixels(piece, dtype)

        paint(samples[..., :colours], self.restorer.pieces(observed), finish, progress)
        if picture.alpha is not None:
            # Bicubic, which leaves opaque parts exactly opaque; a network does not.
            alpha = to_tensor(to_float(picture.alpha[..., None]))
            pieces = restore_tiles(Enlarge(self.scale), alpha, Geometry(1, ENLARGE_HALO), 1, TILE)
            paint(samples[..., colours:], pieces, lambda piece: to_pixels(piece, dtype))
        result = Picture(samples[..., :colours], None if picture.alpha is None else samples[..., colours], picture.icc)
        if output:
            write_picture(output, result, {SOFTWARE: UPSCALE})
        return result


def _without_hidden_colours(picture: Picture) -> np.ndarray:
    """Give invisible pixels the nearest visible colour. Theirs is often black, which would draw a dark outline."""
    if picture.alpha is None or picture.alpha.all() or not picture.alpha.any():
        return picture.pixels
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(picture.alpha == 0, return_distances=False, return_indices=True)
    return picture.pixels[rows, columns]
