"""A calibration marker learned together with its detector (Xian et al., CVPR 2023)."""

from trainables.marker.marker import Marker, load_marker
from trainables.marker.trainable import MarkerTrainable

__all__ = ["Marker", "MarkerTrainable", "load_marker"]
