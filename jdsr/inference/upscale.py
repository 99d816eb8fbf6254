"""An ordinary picture through a network, keeping its depth, alpha, greyness, colours and what is known of the shot."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from jdsr.errors import JdsrError
from jdsr.files.exif import without_position
from jdsr.files.picture import Picture
from jdsr.files.profiles import in_srgb, is_linear, srgb_profile
from jdsr.files.read import is_raw, read_picture
from jdsr.files.write import SOFTWARE, UPSCALE, check_writable, format_of, write_picture
from jdsr.imaging.colour import GREY_WEIGHTS, linear_to_srgb, srgb_to_linear, to_float
from jdsr.inference.restorer import Progress, Restorer, new_canvas, paint, restore_tiles, to_pixels
from jdsr.inference.sizes import Pieces, Size, resampled
from jdsr.models.classical import ENLARGE_HALO, Enlarge
from jdsr.models.network import TILE, Geometry, Network, to_array, to_tensor

DEFAULT_MODELS = {2: "photo_x2", 4: "photo"}  # by scale


class Upscaler:
    """For any number of pictures. `load` gives a model's network; without `model`, the size chooses a shipped one."""

    def __init__(
        self, load: Callable[[str], Network], model: str | None, size: Size, keep_position: bool = False
    ) -> None:
        self.load, self.size, self.keep_position = load, size, keep_position
        self.restorers: dict[str, Restorer] = {}
        self.models = {self._restorer(model).task.scale: model} if model else DEFAULT_MODELS

    def upscale_array(self, picture: Picture, output: Path | None = None) -> Picture:
        return self._upscale("the array", picture, output, None)

    def upscale_file(self, path: Path, output: Path | None = None, progress: Progress | None = None) -> Picture:
        picture = read_picture(path)
        return self._upscale(path, replace(picture, icc=srgb_profile()) if is_raw(path) else picture, output, progress)

    def _restorer(self, model: str) -> Restorer:
        if model not in self.restorers:
            network = self.load(model)
            if network.task.cfa:
                raise JdsrError(
                    f"model {model} restores {network.task.describe()}, not photographs; "
                    "use it with `jdsr develop`, or leave out --model"
                )
            self.restorers[model] = Restorer(network)
        return self.restorers[model]

    def _upscale(self, name: object, picture: Picture, output: Path | None, progress: Progress | None) -> Picture:
        height, width, colours = picture.pixels.shape
        size = self.size.of(height, width, max(self.models))
        scale = min((scale for scale in self.models if width * scale >= size[1]), default=max(self.models))
        if output:
            check_writable(output, max(size), picture.alpha is not None)
            picture = _as_it_can_be_held(picture, format_of(output))
        if size[1] > width * scale:
            note = f"the model enlarges {scale} times, and Lanczos adds the rest of {size[1] / width:.3g}"
            picture = replace(picture, notes=(*picture.notes, note))

        dtype, linear = picture.pixels.dtype, is_linear(picture)
        samples = new_canvas(name, (*size, colours + (picture.alpha is not None)), dtype)
        resample = partial(resampled, size=(height * scale, width * scale), new_size=size)
        # The networks know values that are spaced as the eye sees them.
        values = to_float(_without_hidden_colours(picture))
        observed = to_tensor(linear_to_srgb(values) if linear else values).expand(-1, 3, -1, -1)
        pieces = self._restorer(self.models[scale]).pieces(observed)
        pieces = resample(_watched(pieces, picture.grey, progress, height * width * scale**2))
        if linear:
            pieces = ((top, left, to_tensor(srgb_to_linear(to_array(piece)[0]))) for top, left, piece in pieces)
        paint(samples[..., :colours], pieces, partial(to_pixels, dtype=dtype))
        if picture.alpha is not None:
            # Bicubic, which leaves opaque parts exactly opaque; a network does not.
            alpha = to_tensor(to_float(picture.alpha[..., None]))
            pieces = restore_tiles(Enlarge(scale), alpha, Geometry(1, ENLARGE_HALO), 1, TILE)
            paint(samples[..., colours:], resample(pieces), partial(to_pixels, dtype=dtype))

        shot = (picture.shot if self.keep_position else without_position(picture.shot)) | {SOFTWARE: UPSCALE}
        opacity = None if picture.alpha is None else samples[..., colours]
        result = replace(picture, pixels=samples[..., :colours], alpha=opacity, stored_bits=None, shot=shot)
        if output:
            write_picture(output, result, shot)
        return result


def _as_it_can_be_held(picture: Picture, kind: str) -> Picture:
    if picture.hdr and kind != "png":
        note = f"is HDR, and as {kind} it shows with its highlights squeezed; write png to keep them"
        picture = replace(picture, notes=(*picture.notes, note))
    # Eight bits are too few for such curves.
    return in_srgb(picture) if kind == "jpg" and (picture.hdr or is_linear(picture)) else picture


def _watched(pieces: Pieces, grey: bool, progress: Progress | None, area: int) -> Pieces:
    for top, left, piece in pieces:
        if grey:
            piece = (piece * piece.new_tensor(GREY_WEIGHTS)[:, None, None]).sum(1, keepdim=True)
        if progress:
            progress(piece.shape[2] * piece.shape[3] / area)
        yield top, left, piece


def _without_hidden_colours(picture: Picture) -> np.ndarray:
    """Give invisible pixels the nearest visible colour. Theirs is often black, which would draw a dark outline."""
    if picture.alpha is None or picture.alpha.all() or not picture.alpha.any():
        return picture.pixels
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(picture.alpha == 0, return_distances=False, return_indices=True)
    return picture.pixels[rows, columns]
