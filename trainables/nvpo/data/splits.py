"""The training, validation and test scenes that a trial's settings name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

from trainables.nvpo.config import RENDERED_SIZE, Layout, NvpoConfig
from trainables.nvpo.data import published
from trainables.nvpo.data.labels import labelled_folder
from trainables.nvpo.data.photos import Photos, Split
from trainables.nvpo.data.rendered import RenderedScenes

Scenes = RenderedScenes | Photos

READERS: dict[Layout, Callable[[Path, Split], Photos]] = {
    "labels": labelled_folder,
    "su3": published.su3,
    "natural_scene": published.natural_scene,
    "holicity": published.holicity,
    "nyu_vp": published.nyu_vp,
    "york_urban": published.york_urban,
}


def scenes(config: NvpoConfig, split: Split) -> Scenes:
    """Of the validation and test photos, at most `config.validation`, spread over the whole."""
    if not config.data:
        if config.layout != "labels":
            raise ValueError(f"layout {config.layout} needs data, the folder that holds it.")
        count = config.scenes if split == "training" else config.validation
        return RenderedScenes(split, count, config.size or RENDERED_SIZE)
    photos = READERS[config.layout](Path(config.data), split)
    if split == "training" or len(photos) <= config.validation:
        return photos
    spread = (i * len(photos) // config.validation for i in range(config.validation))
    return replace(photos, paths=[photos.paths[i] for i in spread])


def check_data(config: NvpoConfig) -> None:
    """Raise ValueError unless there are scenes to train and validate on, and they can be read."""
    for split in get_args(Split):
        found = scenes(config, split)
        if len(found):
            found[0], found[-1]
        elif split != "test":
            raise ValueError(f"{config.data} holds no {split} photos in layout {config.layout}.")
