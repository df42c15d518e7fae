"""Scenes as batches of a network's inputs, prepared once and kept."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from trainables.nvpo.cache import Example, cached
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.data.rendered import RenderedScenes
from trainables.nvpo.data.splits import Scenes, Split, scenes
from trainables.nvpo.network import Inputs
from trainables.nvpo.recipes import RECIPES

_KEPT_BYTES = 4 * 2**30
"""For each split. Scenes beyond it are prepared anew each time."""
_CACHED_BYTES = 2**27
"""For each split of rendered scenes. Nothing of users' photos is left on disk."""


class Batch(NamedTuple):
    inputs: Inputs
    directions: Tensor
    """(b, k, 3), padded to the scene that has the most."""
    labelled: Tensor
    """(b, k), false for the padding."""


class Examples(Dataset[Example]):
    def __init__(self, source: Scenes, config: NvpoConfig) -> None:
        self._source, self._config = source, config
        self._kept = {0: self._prepare(0)}
        each = sum(array.nbytes for array in self._kept[0])
        self._capacity, self._cached = _KEPT_BYTES // each, _CACHED_BYTES // each

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> Example:
        source = self._source
        if not isinstance(source, RenderedScenes) or index >= self._cached:
            return self._prepare(index)
        name = f"{self._config.recipe}-{self._config.size}-{source.split}/{index}"
        return cached(name, partial(self._prepare, index))

    def batches(self, indices: list[int], size: int, device: torch.device) -> Iterator[Batch]:
        """These scenes in this order, `size` at a time."""
        missing, coming = [], set(self._kept)
        for index in indices:
            if index not in coming:
                missing.append(index)
                if index < self._capacity:
                    coming.add(index)
        workers = self._config.workers if missing else 0
        loader = DataLoader(
            self,
            batch_size=size,
            sampler=missing,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,  # Others copy every kept scene.
            collate_fn=list,
            generator=torch.Generator(),  # Without one, it draws from the global generator.
        )
        fresh = (example for examples in loader for example in examples)
        for start in range(0, len(indices), size):
            yield _collate([self._take(i, fresh) for i in indices[start : start + size]], device)

    def fill(self) -> None:
        """Prepare now every scene that will be kept."""
        # Workers that each take their own order find the others' scenes in the cache.
        wanted = np.random.default_rng().permutation(min(len(self), self._capacity)).tolist()
        for _ in self.batches([i for i in wanted if i not in self._kept], 8, torch.device("cpu")):
            pass

    def _prepare(self, index: int) -> Example:
        scene = self._source[index]
        return (*RECIPES[self._config.recipe].prepare(scene, self._config), scene.directions)

    def _take(self, index: int, fresh: Iterator[Example]) -> Example:
        example = self._kept.get(index) or next(fresh)
        if index < self._capacity:
            self._kept[index] = example
        return example


def examples(config: NvpoConfig, split: Split) -> Examples:
    """A split, shared between the trials of one worker that would prepare it alike."""
    names = ("recipe", "workers", "data", "layout", "scenes", "validation", "size")
    return _examples(NvpoConfig(**{name: getattr(config, name) for name in names}), split)


@lru_cache(maxsize=3)
def _examples(config: NvpoConfig, split: Split) -> Examples:
    return Examples(scenes(config, split), config)


def _collate(examples: list[Example], device: torch.device) -> Batch:
    *inputs, labels = zip(*examples, strict=True)
    counts = np.array([len(directions) for directions in labels])
    labelled = np.arange(counts.max(initial=1)) < counts[:, None]
    directions = np.full((*labelled.shape, 3), 3**-0.5, np.float32)
    directions[labelled] = np.concatenate(labels)
    arrays = *map(np.stack, inputs), directions, labelled
    *tensors, padded, mask = (torch.from_numpy(array).to(device) for array in arrays)
    return Batch(tuple(tensors), padded, mask)
