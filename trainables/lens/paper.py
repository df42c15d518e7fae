"""Recipe `paper`: Adam on the whole network, a pinhole camera and the poses, a frame at a time."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from trainables.geometry import nudge, transform
from trainables.lens.bundle import Bundle
from trainables.lens.config import LensConfig
from trainables.lens.frames import Frames
from trainables.lens.network import InvertibleResNet
from trainables.lens.parametric import INTRINSICS, PINHOLE
from trainables.lens.photometric.loss import PhotometricLoss
from trainables.lens.start import CORNERS, check_focal, start

_SETTLING_ITERATIONS = 50
"""Power iterations before a network is scored or exported. Training makes one per update."""
PHOTOMETRIC_EPOCH, _PHOTOMETRIC_WEIGHT = 15, 0.1
_LOOKS_RATE = 0.02
"""Adam's rate for blur, exposure and vignetting, which would never arrive at the lens's."""


class _Camera(nn.Module):
    """Everything that Adam moves. Intrinsics and poses are changes to those of the start."""

    def __init__(self, network: InvertibleResNet, frames: int) -> None:
        super().__init__()
        self.network = network
        self.intrinsics = nn.Parameter(torch.zeros(len(INTRINSICS), dtype=torch.float64))
        # One parameter each, so that Adam moves a pose only when its frame is seen.
        self.nudges = nn.ParameterList(torch.zeros(6, dtype=torch.float64) for _ in range(frames))


class PaperFit:
    def __init__(self, config: LensConfig, frames: Frames, seed: int) -> None:
        self._start = _pinhole(frames)
        self._camera = _Camera(config.network(seed), len(frames)).to(frames.pixels.device)
        self._optimizer = torch.optim.Adam(self._camera.parameters(), config.lr, fused=True)
        self._order = torch.Generator().manual_seed(seed)
        # At a constant rate the weights never settle, so an epoch's mean is what counts.
        self._mean = AveragedModel(self._camera).requires_grad_(False)
        self._epochs, self._photometric = 0, None
        if photos := config.photos_of_frames():
            self._photometric = PhotometricLoss(self._start, photos).to(frames.pixels.device)
            self._looks = torch.optim.Adam(self._photometric.parameters(), _LOOKS_RATE, fused=True)

    @property
    def bundle(self) -> Bundle:
        start, camera = self._start, self._averaged
        lens = start.lens.with_parameters(self._parameters(camera))
        blocks = tuple(lens.plane.tabulate(block) for block in camera.network.blocks)
        poses = nudge(start.poses, torch.stack(list(camera.nudges)))
        return Bundle(start.frames, replace(lens, blocks=blocks), poses)

    def step(self) -> None:
        """One epoch."""
        frames, camera = self._start.frames, self._camera
        self._epochs += 1
        photometric = self._photometric if self._epochs >= PHOTOMETRIC_EPOCH else None
        self._mean.n_averaged.zero_()
        for frame in torch.randperm(len(frames), generator=self._order).tolist():
            pose = nudge(self._start.poses[frame], camera.nudges[frame])
            project = partial(self._project, self._parameters(camera))
            miss = project(transform(pose, frames.board[frame])) - frames.pixels[frame]
            loss = (miss.square().sum(-1) * frames.residual_scales[frame] ** 2).mean()
            if photometric:
                loss = loss + _PHOTOMETRIC_WEIGHT * photometric(frame, project, pose, self._order)
            loss.backward()
            for optimizer in (self._optimizer, self._looks) if photometric else (self._optimizer,):
                optimizer.step()
                optimizer.zero_grad()
            camera.network.constrain(iterations=1)
            self._mean.update_parameters(camera)
        self._averaged.network.constrain(_SETTLING_ITERATIONS)

    def network(self) -> InvertibleResNet:
        return self._averaged.network

    def state_dict(self) -> dict[str, Any]:
        state = {
            "epochs": self._epochs,
            "camera": self._camera.state_dict(),
            "mean": self._mean.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "order": self._order.get_state(),
        }
        if self._photometric:
            state["photometric"] = [self._photometric.state_dict(), self._looks.state_dict()]
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._camera.load_state_dict(state["camera"])
        self._mean.load_state_dict(state["mean"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._order.set_state(state["order"])
        self._epochs = state.get("epochs", 0)
        if self._photometric and "photometric" in state:
            self._photometric.load_state_dict(state["photometric"][0])
            self._looks.load_state_dict(state["photometric"][1])

    @property
    def _averaged(self) -> _Camera:
        assert isinstance(self._mean.module, _Camera)
        return self._mean.module

    def _project(self, parameters: Tensor, points: Tensor) -> Tensor:
        plane, base = self._start.lens.plane, replace(self._start.lens.base, parameters=parameters)
        return plane.to_pixels(self._camera.network(plane.from_pixels(base.project(points))))

    def _parameters(self, camera: _Camera) -> Tensor:
        parameters = self._start.parameters
        change = camera.intrinsics * self._start.lens.plane.unit
        return parameters + nn.functional.pad(change, (0, len(parameters) - len(change)))


@lru_cache(maxsize=1)  # Every trial of a search starts from the same frames, at every promotion.
def _pinhole(frames: Frames) -> Bundle:
    """The camera without distortion that the network starts on."""
    bundle = start(frames.thinned(CORNERS), PINHOLE)
    if bundle is None:
        raise ValueError("these corners are too wide for the pinhole of recipe paper. Use fast.")
    check_focal(bundle)
    parameters = bundle.parameters.clone()
    parameters[len(INTRINSICS) :] = 0
    return Bundle(frames, bundle.lens.with_parameters(parameters), bundle.poses)
