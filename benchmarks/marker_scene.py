"""Photos of a board's PDF through a known lens, with the true pixel of every point on the page."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pypdfium2

_OVERSAMPLE = 2


@dataclass(frozen=True)
class Fisheye:
    """An equidistant lens: a ray θ from the axis lands focal·θ from the image's centre."""

    width: int
    height: int
    focal: float

    @property
    def centre(self) -> np.ndarray:
        return (np.array([self.width, self.height]) - 1) / 2

    def project(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) in the camera frame → (n, 2) pixels."""
        radius = np.linalg.norm(points[:, :2], axis=1, keepdims=True) + 1e-12
        return self.centre + self.focal * np.arctan2(radius, points[:, 2:]) * points[:, :2] / radius

    @cached_property
    def rays(self) -> np.ndarray:
        """The ray through each of four points in every pixel: (2·height, 2·width, 3)."""
        lines = (np.arange(_OVERSAMPLE * side) for side in (self.width, self.height))
        pixels = (np.stack(np.meshgrid(*lines), -1) + 0.5) / _OVERSAMPLE - 0.5
        plane = (pixels - self.centre) / self.focal
        angle = np.linalg.norm(plane, axis=-1, keepdims=True)
        return np.concatenate([plane * np.sinc(angle / np.pi), np.cos(angle)], -1, dtype=np.float32)


@dataclass(frozen=True)
class Pose:
    turn: tuple[float, float, float]
    """Axis and angle, in radians."""
    place: tuple[float, float, float]
    """Of the page's centre in the camera frame, in millimetres."""

    @property
    def matrix(self) -> np.ndarray:
        """From (x, y, 1) on the page to the camera frame."""
        return np.column_stack([cv2.Rodrigues(np.array(self.turn, float))[0][:, :2], self.place])

    def transform(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([points, np.ones(len(points))]) @ self.matrix.T


class Page:
    """A PDF rasterised by PDFium. Its points are in millimetres from its centre, with y down."""

    def __init__(self, pdf: Path, dpi: int = 400) -> None:
        page = pypdfium2.PdfDocument(pdf)[0]
        self.size = np.array(page.get_size()) * 25.4 / 72
        self.picture = np.array(page.render(dpi / 72).to_pil().convert("L"))
        self.dots_per_mm = self.picture.shape[::-1] / self.size

    def photograph(
        self, lens: Fisheye, pose: Pose, *, blur: float = 0.8, seed: int = 0
    ) -> np.ndarray:
        """(h, w, 3) uint8, with `blur` pixels of defocus, vignetting, shot noise and JPEG."""
        dots_per_sample = (
            self.dots_per_mm[0] * np.linalg.norm(pose.place) / lens.focal / _OVERSAMPLE
        )
        light = cv2.GaussianBlur(
            (self.picture / np.float32(255)) ** 2.2, (0, 0), dots_per_sample / 2
        )
        hit = lens.rays @ np.linalg.inv(pose.matrix).T.astype(np.float32)
        points = hit[..., :2] / hit[..., 2:].clip(1e-9)
        dots = ((points + self.size / 2) * self.dots_per_mm - 0.5).clip(-9, 3e4).astype(np.float32)
        light = cv2.remap(light, dots[..., 0], dots[..., 1], cv2.INTER_LINEAR, borderValue=(0.3,))
        light = (0.05 + 0.7 * light) * (0.4 + 0.6 * lens.rays[..., 2].clip(0) ** 2)
        light = cv2.GaussianBlur(light, (0, 0), _OVERSAMPLE * blur)
        light = cv2.resize(light, (lens.width, lens.height), interpolation=cv2.INTER_AREA)[
            ..., None
        ]
        noise = np.random.default_rng(seed).normal(0, 0.02, (lens.height, lens.width, 3))
        photo = (255 * (light + noise * np.sqrt(light)).clip(0, 1) ** (1 / 2.2)).round()
        encoded = cv2.imencode(".jpg", photo.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))

    @cached_property
    def board(self) -> np.ndarray:
        """The board's top-left and bottom-right corners, as PDFium snapped it to dots: (2, 2)."""
        ink = self.picture[: -int(19 * self.dots_per_mm[1])] < 250  # All but the ruler.
        x, y = np.flatnonzero(ink.any(0)), np.flatnonzero(ink.any(1))
        return np.array([[x[0], y[0]], [x[-1] + 1, y[-1] + 1]]) / self.dots_per_mm - self.size / 2

    def keypoints(self, cells: np.ndarray, columns: int, rows: int) -> np.ndarray:
        """Where (n, 2) cells are on the page: the tags are centred, and the rim is 0.2 tiles."""
        tiles = np.array([columns, rows])
        first_tag = 1 + (tiles - 4) % 6 // 2
        start, end = self.board
        return start + (end - start) * (cells + first_tag + 0.7) / (tiles + 0.4)
