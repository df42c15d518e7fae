import cv2
import numpy as np
import pytest

from trainables.nvpo.data.rendered import RenderedScenes


@pytest.mark.parametrize("oblique", [0, 1])
def test_opencvs_segments_point_at_the_labels(oblique):
    misses = []
    for scene in RenderedScenes("test", 8, 384, oblique):
        skew = np.abs(scene.directions @ scene.directions.T - np.eye(3)).max()
        assert skew > 0.1 if oblique else skew < 1e-9
        ends = cv2.createLineSegmentDetector().detect(scene.image)[0].reshape(-1, 2, 2)
        ends = ends[np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) > 50]
        points = scene.directions @ scene.camera.T
        towards = ((points[:, :2] / points[:, 2:])[:, None] - ends.mean(1)) @ [1, 1j]
        along = (ends[:, 1] - ends[:, 0]) @ [1, 1j]
        misses += np.degrees(np.abs(np.angle((towards / along) ** 2)) / 2).min(0).tolist()
    assert np.median(misses) < 0.15


def test_a_scene_repeats_and_no_two_splits_share_one():
    splits = ("training", "validation", "test", "test")
    images = [scene.image.tobytes() for split in splits for scene in RenderedScenes(split, 5, 32)]
    assert len(set(images)) == 15
