"""Neural lens modelling (Xian et al., CVPR 2023): an invertible ResNet fitted to board corners."""

from trainables.lens.lens import Lens, load_lens
from trainables.lens.trainable import LensTrainable

__all__ = ["Lens", "LensTrainable", "load_lens"]
