"""Photo-like patches for validation, rendered with OpenCV.

Nothing here is shared with the training corruption: a marker that is scored on what it was trained
on looks far better than it is.
"""

from dataclasses import dataclass

import cv2
import numpy as np

_SIDE, _TILE = 105, 35
_OVERSAMPLE = 2


@dataclass(frozen=True, kw_only=True)
class Camera:
    """The range of photos, as `MarkerConfig` documents it."""

    tile: float = 20.0
    tilt: float = 45.0
    defocus: float = 2.5
    noise: float = 0.04
    jpeg: int = 75

    def photograph(
        self, tile: np.ndarray, count: int, seed: int, period: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """(count, 105, 105, 3) patches of a printed (m, m, 3) tile, and (count, 2) keypoints.

        The seed alone fixes poses, light and noise, so that all markers meet the same ones. A
        picture may span `period` tiles each way, as a chessboard's spans two.
        """
        reflectance = tile.astype(np.float32) ** 2.2
        patches, keypoints = np.empty((count, _SIDE, _SIDE, 3), np.float32), np.empty((count, 2))
        for i in range(count):
            random = np.random.default_rng([seed, i])
            board_to_photo = self._pose(random)
            keypoints[i] = (_SIDE - 1) / 2 + random.uniform(-5.25, 5.25, 2)
            patch_to_photo = _rough_rectification(board_to_photo, keypoints[i], random)
            # Render no more of the photo than the patch shows.
            corners = patch_to_photo[:2] @ [[0, 0, _SIDE, _SIDE], [0, _SIDE, 0, _SIDE], [1] * 4]
            origin = corners.min(1) - 4 - random.random(2)
            size = np.ceil(corners.max(1) + 4 - origin).astype(int)
            crop = _map(np.eye(2), -origin)
            picture_to_photo = crop @ board_to_photo @ np.diag([period, period, 1])
            light = self._optics(reflectance, picture_to_photo, size, random)
            patches[i] = cv2.warpAffine(
                self._sensor(light, random),
                (crop @ patch_to_photo)[:2],
                (_SIDE, _SIDE),
                flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            )
        return patches.clip(0, 1), keypoints

    def _pose(self, random: np.random.Generator) -> np.ndarray:
        """The homography from tiles to pixels, with the keypoint at the origin of both."""
        pixels, distance = self.tile * random.uniform(1, 2), random.uniform(15, 50)
        axis, roll = random.uniform(0, 2 * np.pi, 2)
        tilt = np.radians(random.uniform(0, self.tilt)) * np.array([np.cos(axis), np.sin(axis), 0])
        rotation = cv2.Rodrigues(tilt)[0] @ cv2.Rodrigues(np.array([0, 0, roll]))[0]
        pose = np.column_stack([rotation[:, :2] / distance, [0, 0, 1]])
        return np.diag([pixels * distance, pixels * distance, 1]) @ pose

    def _optics(
        self, tile: np.ndarray, to_photo: np.ndarray, size: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Linear light on each pixel, through a lens that spreads a point into a disc."""
        texels = len(tile)
        from_texels = _map(np.eye(2) / texels, np.full(2, (1 / texels - 1) / 2))
        to_fine = _map(np.eye(2) * _OVERSAMPLE, np.full(2, (_OVERSAMPLE - 1) / 2)) @ to_photo
        antialias = 0.5 * texels / np.linalg.norm(to_fine[:2, :2], 2)
        smooth = cv2.GaussianBlur(np.pad(tile, ((9, 9), (9, 9), (0, 0)), "wrap"), (0, 0), antialias)
        fine = cv2.warpPerspective(
            smooth[9:-9, 9:-9],
            to_fine @ from_texels,
            (size * _OVERSAMPLE).tolist(),
            borderMode=cv2.BORDER_WRAP,
        )
        radius = _OVERSAMPLE * self.defocus * random.uniform(0.2, 1)
        line = np.arange(-np.ceil(radius), np.ceil(radius) + 1)
        disc = np.clip(radius + 0.5 - np.hypot(line, line[:, None]), 0, 1)
        fine = cv2.filter2D(fine, -1, disc / disc.sum())
        return cv2.resize(fine, size.tolist(), interpolation=cv2.INTER_AREA)

    def _sensor(self, light: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Flare, uneven coloured light, shot noise, a tone curve and JPEG."""
        height, width = light.shape[:2]
        across, down = random.uniform(-0.2, 0.2, 2)
        shading = (
            1 + np.linspace(-down, down, height)[:, None] + np.linspace(-across, across, width)
        )
        colour = random.uniform(0.35, 0.8) * random.uniform(0.85, 1.15, 3)
        light = (light + random.uniform(0.03, 0.12)) * np.float32(shading[..., None] * colour)
        noise = self.noise * random.uniform(0.25, 1) * np.sqrt(light + 0.02)
        light += noise * random.standard_normal(light.shape, np.float32)
        photo = (255 * light.clip(0, 1) ** (1 / random.uniform(1.6, 2.4)) + 0.5).astype(np.uint8)
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(self.jpeg, 101))]
        encoded = cv2.imencode(".jpg", np.ascontiguousarray(photo[..., ::-1]), quality)[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.float32)[..., ::-1] / 255


def _rough_rectification(
    board_to_photo: np.ndarray, keypoint: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """From patch to photo, as a board's pose would predict it: a little off, and only affine."""
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-8, 8), 1)[:, :2]
    linear = board_to_photo[:2, :2] @ turn @ (np.eye(2) + random.uniform(-0.04, 0.04, (2, 2)))
    return _map(linear / _TILE, -linear / _TILE @ keypoint)


def _map(linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([linear, shift]), [0, 0, 1]])
