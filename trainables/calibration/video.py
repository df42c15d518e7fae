"""Chooses sharp, well-spread frames of a video for a calibration."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from trainables.calibration.album import Album

SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv")
MAX_FRAME_COUNT = 500_000

_CANDIDATE_COUNT = 80
_SAMPLES_PER_CANDIDATE = 6
_MAX_SELECTED_COUNT = 30
_MIN_SELECTED_COUNT = 12
_MIN_RELATIVE_SHARPNESS = 0.75
"""Of the upper quartile of the candidates."""
_MIN_VIEW_DISTANCE = 0.01
"""A view that is this close to a selected one, in image diagonals, adds nothing."""
_MEASURED_SIDE = 1280


def extract_candidates(video: Path, directory: Path) -> list[Path]:
    """Write the sharpest frame of each short interval to `directory`, in the sensor's orientation.

    Raises ValueError if the video cannot be decoded.
    """
    capture = cv2.VideoCapture(str(video.resolve()), cv2.CAP_FFMPEG)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        frame_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if frame_count <= 0:  # The container does not store it.
            frame_count = sum(1 for _ in iter(capture.grab, False))
            capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
        if frame_count > MAX_FRAME_COUNT:
            raise ValueError(f"{video} is over the limit of {MAX_FRAME_COUNT:,} frames.")
        interval = max(math.ceil(frame_count / _CANDIDATE_COUNT), 1)
        samples = _iter_frames(capture, stride=math.ceil(interval / _SAMPLES_PER_CANDIDATE))
        paths = []
        directory.mkdir(parents=True)
        for _, group in itertools.groupby(samples, key=lambda sample: sample[0] // interval):
            index, image = max(group, key=lambda sample: measure_sharpness(sample[1]))
            paths.append(directory / f"frame{index:06}.png")
            paths[-1].write_bytes(cv2.imencode(".png", image)[1].tobytes())
    finally:
        capture.release()
    if not paths:
        raise ValueError(f"{video} has no frame that OpenCV can decode. Convert it to H.264 MP4.")
    return paths


def select_views(album: Album) -> Album:
    """Keep the frames whose boards are sharp, and of those the ones that differ most."""
    sharpness = {name: _measure_board_sharpness(album, name) for name in album.corners}
    threshold = _MIN_RELATIVE_SHARPNESS * np.quantile(list(sharpness.values()), 0.75)
    ranked = sorted(sharpness, key=sharpness.__getitem__, reverse=True)
    sharp_count = sum(1 for value in sharpness.values() if value >= threshold)
    names = ranked[: max(sharp_count, _MIN_SELECTED_COUNT)]
    views = np.array([_describe_view(album.corners[name]) for name in names])
    views /= math.hypot(*album.size)
    selected, distances = [0], np.linalg.norm(views - views[0], axis=1)
    while len(selected) < _MAX_SELECTED_COUNT and distances.max() > _MIN_VIEW_DISTANCE:
        selected.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(views - views[selected[-1]], axis=1))
    corners = {name: album.corners[name] for name in sorted(names[index] for index in selected)}
    return replace(album, corners=corners, left_out={})


def measure_sharpness(image: np.ndarray) -> float:
    """Return the typical slope of the edges over the contrast, in the most blurred direction."""
    gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if (scale := _MEASURED_SIDE / max(gray.shape)) < 1:
        gray = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    dx, dy = (cv2.Sobel(gray, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    energies = (np.square(d) for d in (dx, dy, (dx + dy) / 2**0.5, (dx - dy) / 2**0.5))
    slope = min(math.sqrt(np.square(e).mean() / (e.mean() + 1e-9)) for e in energies)
    return slope / (float(gray.std()) + 1)


def _iter_frames(capture: cv2.VideoCapture, stride: int) -> Iterator[tuple[int, np.ndarray]]:
    for index, _ in enumerate(iter(capture.grab, False)):
        if index % stride == 0:
            is_decoded, image = capture.retrieve()
            if is_decoded:
                yield index, image


def _measure_board_sharpness(album: Album, name: str) -> float:
    image = cv2.imdecode(np.fromfile(album.folder / name, np.uint8), cv2.IMREAD_COLOR)
    assert image is not None
    x, y, width, height = cv2.boundingRect(album.corners[name][:, 2:4].clip(0).astype(np.float32))
    return measure_sharpness(image[y : y + height, x : x + width])


def _describe_view(corners: np.ndarray) -> np.ndarray:
    """Return the board's position, extent and perspective in the image, all in pixels."""
    board, pixels = corners[:, :2] - corners[:, :2].mean(0), corners[:, 2:4]
    center = pixels.mean(0)
    variances, axes = np.linalg.eigh(np.cov(pixels.T))
    extent = (axes * np.sqrt(variances.clip(0))) @ axes.T
    homography = cv2.findHomography(pixels - center, board)[0]
    # The change of scale across the board, which tells a tilt from the opposite one.
    perspective = np.zeros(2) if homography is None else homography[2, :2] * variances.sum()
    return np.concatenate([center, 2 * extent.ravel(), 4 * perspective])
