"""A trained detector: what the trainable exports and `load_detector` returns."""

import json
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from trainables.nvpo.anchors import PROPOSALS
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.network import Network
from trainables.nvpo.ranking import rank
from trainables.nvpo.recipes import build_network
from trainables.nvpo.scene import Scene, to_grey, unit
from trainables.nvpo.segments import find_segments
from trainables.stored import opened, store

FORMAT_VERSION = 1
FILE = "detector.safetensors"
SHIPPED = Path(__file__).parent / "shipped"
MOST_DIRECTIONS = 32

_SAVED_SETTINGS = (
    *("recipe", "variant", "width", "rotations", "layout", "size"),
    *("cap", "gamma", "scales", "iterations"),
)

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class Detector:
    """Axes follow OpenCV: x right, y down, z forward, and the first pixel's centre is (0, 0)."""

    network: Network

    def detect(
        self,
        image: Array,
        camera_matrix: np.ndarray | Tensor,
        *,
        count: int = PROPOSALS,
        iterations: int | None = None,
        polish: bool = True,
        orthogonal: bool = True,
    ) -> tuple[Array, Array]:
        """(h, w, 3) RGB or (h, w) grey uint8 → (count, 3) unit directions, (count,) scores.

        Directions point forward and come best first. Scores run from 0 to 1, and one below 0.5 is
        no confident answer. Without `polish` they are the network's own, not its lines'.

        Where the lines support three orthogonal directions, those are fitted jointly and come
        first. Turn `orthogonal` off if the focal length is a guess. A tensor in gives tensors out,
        without gradients.
        """
        if not 1 <= count <= MOST_DIRECTIONS:
            raise ValueError(f"count must be from 1 to {MOST_DIRECTIONS}.")
        scene = Scene(_checked_image(image), _checked_camera(camera_matrix))
        path, scores = self.trace(scene, max(count, PROPOSALS) if polish else count, iterations)
        directions = path[-1]
        if polish:
            directions, scores = rank(find_segments(scene), directions, orthogonal=orthogonal)
        directions = np.where(directions[:, 2:] < 0, -directions, directions)
        directions, scores = directions[:count], scores[:count]
        if isinstance(image, Tensor):
            as_tensor = partial(image.new_tensor, dtype=torch.float32)
            return as_tensor(directions), as_tensor(scores)
        return directions, scores

    @torch.inference_mode()
    def trace(
        self, scene: Scene, count: int = PROPOSALS, iterations: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The proposals and each iteration's estimates (1 + t, count, 3), and (count,) scores."""
        network = self.network
        iterations = network.config.iterations if iterations is None else iterations
        if not 0 <= iterations <= 1000:
            raise ValueError("iterations must be from 0 to 1,000.")
        arrays = network.prepare(scene, network.config)
        inputs = tuple(torch.tensor(array[None], device=network.anchors.device) for array in arrays)
        features = network.encode(inputs)
        proposals, scores = network.propose(features, count)
        path = network.optimizer(features, proposals, iterations)[:, 0]
        return unit(path.double().cpu().numpy()), scores[0].double().cpu().numpy()

    def save(self, folder: Path) -> None:
        settings = {name: getattr(self.network.config, name) for name in _SAVED_SETTINGS}
        weights = self.network.state_dict()
        store(folder / FILE, weights, FORMAT_VERSION, settings=json.dumps(settings))


def load_detector(folder: str | PathLike[str] | None = None) -> Detector:
    """The detector that a search exported to `folder`, or else the shipped one."""
    path = Path(SHIPPED if folder is None else folder) / FILE
    with opened(path, "detector", FORMAT_VERSION) as (weights, metadata):
        network = build_network(NvpoConfig(**json.loads(metadata["settings"])))
        network.load_state_dict(weights)
    return Detector(network)


def _checked_image(image: np.ndarray | Tensor) -> np.ndarray:
    pixels = image.numpy(force=True) if isinstance(image, Tensor) else np.asarray(image)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if pixels.dtype != np.uint8 or not shaped or not pixels.size:
        raise ValueError(
            f"expected a uint8 image, (h, w, 3) or (h, w), not {pixels.dtype} {pixels.shape}"
        )
    return to_grey(pixels)


def _checked_camera(matrix: np.ndarray | Tensor) -> np.ndarray:
    camera = np.array(matrix.tolist() if isinstance(matrix, Tensor) else matrix, dtype=float)
    usable = camera.shape == (3, 3) and np.isfinite(camera).all() and camera.diagonal().min() > 0
    if not usable or np.tril(camera, -1).any():
        raise ValueError(
            "expected a camera matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0"
        )
    return camera / camera[2, 2]
