"""VaPiD (Liu, Zhou and Zhao, ICCV 2021): vanishing points by proposals and a learned optimizer."""

from trainables.nvpo.detector import Detector, load_detector
from trainables.nvpo.trainable import NvpoTrainable

__all__ = ["Detector", "NvpoTrainable", "load_detector"]
