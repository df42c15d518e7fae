"""Synthetic cameras in the manner of SynLens: a Lensfun profile looking at a board.

All here is the ground truth, and shares no code with the lens or the renderer that is fitted to it.
"""

from trainables.lens.synlens.profiles import Profile, profiled_lenses
from trainables.lens.synlens.scene import SIDE, Scene
from trainables.lens.synlens.targets import Target

__all__ = ["SIDE", "Profile", "Scene", "Target", "profiled_lenses"]
