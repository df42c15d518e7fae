import numpy as np

from trainables.calibration.export import write_observations
from trainables.calibration.export.observations import read_observations
from trainables.lens.frames import Frames


def test_observations_round_trip(tmp_path):
    generator = np.random.default_rng(0)
    corners = {f"{count}.jpg": generator.random((count, 5)) for count in (6, 9, 7)}
    frames = Frames.stack(corners, (640, 480))
    assert read_observations(tmp_path) is None
    write_observations(frames, None, tmp_path)
    assert read_observations(tmp_path) == (frames, None)
    write_observations(frames.take([0, 1]), frames.take([2]), tmp_path)
    assert read_observations(tmp_path) == (frames.take([0, 1]), frames.take([2]))
