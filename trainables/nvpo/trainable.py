"""The vanishing-point detector as a trainable."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainables.geometry import angle_between
from trainables.nvpo.anchors import angles_to_truth
from trainables.nvpo.batches import Batch, examples
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.data.splits import check_data
from trainables.nvpo.paper.network import SCHEDULES
from trainables.nvpo.recipes import build_network
from trainables.nvpo.validation import validate


class NvpoTrainable:
    """Reports `median`: degrees of error of the unpolished NVPO from starts 4.28° off.

    Also its `mean` and `aa_0.1` to `aa_10`, the proposals' `recall`, and the training `loss`.
    What is scored and exported is a running average of the weights.
    """

    Config = NvpoConfig

    def __init__(self, config: NvpoConfig, *, seed: int, device: torch.device, steps: int) -> None:
        self._config, self._device, self._steps = config, device, steps
        self._training = examples(config, "training")
        seeds = np.random.SeedSequence([seed % 2**64, config.repeat]).generate_state(3).tolist()
        self._network = build_network(config, seeds[0]).to(device)
        self._generator, self._order_seed = torch.Generator().manual_seed(seeds[1]), seeds[2]
        self._average = copy.deepcopy(self._network).requires_grad_(False)
        self._adam = self._network.adam()
        self._full_rates = [group["lr"] for group in self._adam.param_groups]
        self._updates = config.updates or self._default_updates()
        self._done = 0
        # Left to the first steps, this would make them look too slow for a search's budget.
        if steps * self._updates * config.batch >= len(self._training):
            self._training.fill()
        examples(config, "validation").fill()

    @staticmethod
    def check(config: NvpoConfig) -> None:
        check_data(config)

    def step(self) -> dict[str, float]:
        batches = self._training.batches(self._next_scenes(), self._config.batch, self._device)
        loss = torch.stack([self._update(batch) for batch in batches]).mean()
        scores = validate(self._average, examples(self._config, "validation"))
        return scores | {"loss": float(loss)}

    def state_dict(self) -> dict[str, Any]:
        return {
            "done": self._done,
            "network": self._network.state_dict(),
            "average": self._average.state_dict(),
            "adam": self._adam.state_dict(),
            "generator": self._generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._done = state["done"]
        self._network.load_state_dict(state["network"])
        self._average.load_state_dict(state["average"])
        self._adam.load_state_dict(state["adam"])
        self._generator.set_state(state["generator"])

    def export(self, folder: Path) -> None:
        """Write the detector, its scores on the test scenes, and pictures of it at work."""
        from trainables.nvpo.export import export

        export(self._average, folder)

    def _default_updates(self) -> int:
        if self._config.recipe == "fast":
            return 50
        scenes = SCHEDULES[self._config.layout].epochs * len(self._training)
        return math.ceil(scenes / self._config.batch / self._steps)

    def _next_scenes(self) -> list[int]:
        """The next stretch of an endless run of shuffled epochs."""
        total, count = len(self._training), self._updates * self._config.batch
        epoch, start = divmod(self._done * self._config.batch, total)
        epochs = range(epoch, epoch + math.ceil((start + count) / total))
        orders = [np.random.default_rng([self._order_seed, e]).permutation(total) for e in epochs]
        return np.concatenate(orders)[start : start + count].tolist()

    def _update(self, batch: Batch) -> torch.Tensor:
        network, generator = self._network, self._generator
        inputs, directions = network.augment(batch.inputs, batch.directions, generator)
        starts = network.starts(directions, generator)
        features = network.encode(inputs)
        path = network.optimizer(features, starts.flatten(1, 2), self._config.iterations)
        errors = angle_between(path[1:].unflatten(2, starts.shape[1:3]), directions[:, None])
        errors = errors.mean(2)[:, batch.labelled]
        angles = angles_to_truth(network.anchors, directions, batch.labelled)
        loss = network.loss(network.score(features), angles, errors)

        self._adam.zero_grad()
        loss.backward()
        rate = max(network.rate(self._done / (self._steps * self._updates)), 0)
        for group, full_rate in zip(self._adam.param_groups, self._full_rates, strict=True):
            group["lr"] = full_rate * rate
            torch.nn.utils.clip_grad_norm_(group["params"], 1.0, foreach=True)
        self._adam.step()
        self._done += 1

        # The average spans the last tenth of the updates so far, up to a few hundred.
        decay = min((self._done - 1) / (self._done + 9), 0.998)
        follow = torch.optim.swa_utils.get_ema_multi_avg_fn(decay)
        follow(list(self._average.parameters()), list(network.parameters()), self._done)
        return loss.detach()
