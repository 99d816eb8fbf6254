"""One row of a table: a network, or a demosaicer followed by a super-resolution model."""

from functools import partial

import numpy as np

from jdsr.errors import JdsrError
from jdsr.evaluation.cost import count_flops, count_parameters
from jdsr.evaluation.ensemble import self_ensemble, views
from jdsr.evaluation.scores import MethodCost
from jdsr.imaging.colour import to_uint8
from jdsr.inference.restorer import Restorer
from jdsr.models.network import Network
from jdsr.models.tensors import to_array, to_tensor


class Contender:
    """Maps a float HWC observation to 8-bit RGB."""

    def __init__(self, *networks: Network, ensemble: bool = False) -> None:
        self.networks, self.ensemble = networks, ensemble

    def __call__(self, observed: np.ndarray) -> np.ndarray:
        pictures = to_tensor(observed)
        for position, network in enumerate(self.networks):
            restore = Restorer(network)
            run = partial(self_ensemble, restore, network.task) if self.ensemble else restore
            # A later network was trained on pictures, which hold no values beyond black and white.
            pictures = run(pictures.clamp(0, 1) if position else pictures)
        if not pictures.sum().isfinite():
            raise JdsrError("a network gave values that are not numbers; train it again with a lower learning rate")
        return np.ascontiguousarray(to_uint8(to_array(pictures)[0]))

    def cost(self, is_model: bool = False) -> MethodCost:
        parameters = sum(map(count_parameters, self.networks))
        runs = [len(views(network.task)) if self.ensemble else 1 for network in self.networks]
        return MethodCost(
            kind="model" if is_model else "learned" if parameters else "classical",
            parameters=parameters,
            flops_per_pixel=sum(count * count_flops(one) for count, one in zip(runs, self.networks, strict=True)),
        )
