"""Renderers that neither train nor select a marker, each built on another library.

Each takes an (m, m, 3) picture that spans `period` tiles, and returns (count, 105, 105, 3) patches
with their (count, 2) keypoints. The seed alone fixes the poses.
"""

import io
from collections.abc import Callable

import numpy as np
import torch
from kornia import augmentation
from PIL import Image, ImageFilter
from scipy import ndimage

from trainables.marker.camera import Camera

Photos = tuple[np.ndarray, np.ndarray]
Renderer = Callable[[np.ndarray, int, int, int], Photos]


def paper(picture: np.ndarray, count: int, seed: int, period: int = 1) -> Photos:
    """The supplement's corruption in plain Kornia, on enough tiles that no border shows."""
    flat = _pool(sample(picture, period, (_grid(175, 3) - 87) / 35), 3)
    torch.manual_seed(seed)
    motion = augmentation.RandomMotionBlur(3, 180.0, 0.0, p=0.2)
    affine = augmentation.RandomAffine(
        180.0, (0.03, 0.03), (0.95, 1.05), torch.tensor([-2.0, 2, -2, 2]), align_corners=True, p=1
    )
    views = affine(motion(torch.tensor(flat).float().permute(2, 0, 1).repeat(count, 1, 1, 1)))
    views = augmentation.RandomGaussianNoise(0, 0.1, p=1)(views[..., 35:-35, 35:-35])
    assert affine.transform_matrix is not None
    keypoints = affine.transform_matrix[:, :2].double().numpy() @ [87, 87, 1] - 35
    return views.permute(0, 2, 3, 1).clamp(0, 1).numpy(), keypoints


def bayer(picture: np.ndarray, count: int, seed: int, period: int = 1) -> Photos:
    """A phone in SciPy: a bent view, astigmatism, a Bayer mosaic, photons, sRGB and sharpening."""
    random = np.random.default_rng(seed)
    keypoints, patches = 52 + random.uniform(-5, 5, (count, 2)), []
    y, x = np.mgrid[:105, :105]
    mosaic = (y % 2 + x % 2)[..., None] == np.arange(3)
    for keypoint in keypoints:
        t = (_grid(121, 3) - 8 - keypoint) @ (np.eye(2) + random.uniform(-0.1, 0.1, (2, 2))) / 35
        t += np.square(t).sum(-1, keepdims=True) * random.uniform(-0.01, 0.01, 2)
        t /= 1 + t @ random.uniform(-0.03, 0.03, (2, 1))
        light = 0.04 + 0.7 * sample(picture, period, t) ** 2.2
        light = ndimage.gaussian_filter(light, [*random.uniform(1.5, 5, 2), 0])
        photons = random.uniform(300, 3000)
        raw = random.spawn(1)[0].poisson(photons * _pool(light, 3)[8:-8, 8:-8]) / photons * mosaic
        tent = np.outer([1, 2, 1], [1, 2, 1])[..., None]
        rgb = ndimage.convolve(raw, tent) / ndimage.convolve(1.0 * mosaic, tent)
        rgb = 1.055 * rgb ** (1 / 2.4) - 0.055
        rgb += random.uniform(0, 1) * (rgb - ndimage.gaussian_filter(rgb, (1.2, 1.2, 0)))
        patches.append((255 * rgb.clip(0, 1)).round() / 255)
    return np.array(patches, np.float32), keypoints


def webcam(picture: np.ndarray, count: int, seed: int, period: int = 1) -> Photos:
    """Video in Pillow: tiles of 18 to 30 px, shake, noise and WebP, then enlarged with Lanczos."""
    random = np.random.default_rng(seed)
    keypoints, patches = 52 + random.uniform(-5, 5, (count, 2)), []
    sheet = Image.fromarray((30 + 190 * np.tile(picture, (7, 7, 1))).round().astype(np.uint8))
    for keypoint in keypoints:
        side, turn = 3 * int(random.integers(18, 31)), random.uniform(-0.25, 0.25)
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        linear *= len(picture) / period / 35
        shift = sheet.width / 2 - linear @ (keypoint + 0.5)
        matrix = np.column_stack([linear * 105 / (4 * side), shift]).ravel().tolist()
        fine = sheet.transform(
            (4 * side,) * 2, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC
        )
        fine = fine.filter(ImageFilter.BoxBlur((random.uniform(1, 6), random.uniform(1, 3))))
        frame = random.normal(np.asarray(fine.reduce(4)), random.uniform(2, 10))
        Image.fromarray(frame.clip(0, 255).round().astype(np.uint8)).save(
            file := io.BytesIO(), "WEBP", quality=int(random.integers(70, 96))
        )
        patches.append(np.asarray(Image.open(file).resize((105, 105), Image.Resampling.LANCZOS)))
    return np.array(patches, np.float32) / 255, keypoints


RENDERERS: dict[str, Renderer] = {
    "paper": paper,
    "bayer": bayer,
    "webcam": webcam,
    "validation": Camera().photograph,
}
"""The last is the one that searches select on, here with other photos."""


def blurred(picture: np.ndarray, keypoint: np.ndarray, sigma: float) -> np.ndarray:
    """An upright (105, 105) grey patch under Gaussian blur alone."""
    fine = sample(picture.mean(-1, keepdims=True), 1, (_grid(125, 5) - 10 - keypoint) / 35)
    return _pool(ndimage.gaussian_filter(fine, (5 * sigma, 5 * sigma, 0)), 5)[10:-10, 10:-10, 0]


def sample(picture: np.ndarray, period: int, t: np.ndarray) -> np.ndarray:
    """The endless pattern at (h, w, 2) points, in tiles from the keypoint: (h, w, c)."""
    yx = np.moveaxis(t[..., ::-1] * len(picture) / period + (len(picture) - 1) / 2, -1, 0)
    channels = np.moveaxis(picture, -1, 0)
    return np.dstack([ndimage.map_coordinates(c, yx, order=1, mode="grid-wrap") for c in channels])


def _grid(side: int, oversample: int) -> np.ndarray:
    line = (np.arange(side * oversample) + 0.5) / oversample - 0.5
    return np.stack(np.meshgrid(line, line), -1)


def _pool(fine: np.ndarray, oversample: int) -> np.ndarray:
    side = len(fine) // oversample
    return fine.reshape(side, oversample, side, oversample, -1).mean((1, 3))
