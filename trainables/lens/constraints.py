"""Constraints on the camera matrix that a fit has to satisfy exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from trainables.lens.parametric import PRINCIPAL_POINT, SHARED_FOCAL


@dataclass(frozen=True, kw_only=True)
class Constraints:
    square_pixels: bool = False
    """Whether fx = fy, with no skew."""
    principal_point: tuple[float, float] | None = None
    """The fixed (cx, cy) in pixels, or None to fit it."""

    def restrict_free(self, free: Sequence[str]) -> tuple[str, ...]:
        """Return the parameter names in `free` that remain unknown under the constraints."""
        if self.square_pixels:
            free = [SHARED_FOCAL if n == "fx" else n for n in free if n not in ("fy", "skew")]
        if self.principal_point is not None:
            free = [name for name in free if name not in PRINCIPAL_POINT]
        return tuple(free)

    def project_parameters(self, parameters: Tensor) -> Tensor:
        """Return a copy of the lens's `parameters` with the constrained values set."""
        parameters = parameters.clone()
        if self.square_pixels:
            parameters[:2] = parameters[:2].mean()
        if self.principal_point is not None:
            parameters[2:4] = parameters.new_tensor(self.principal_point)
        return parameters


UNCONSTRAINED = Constraints()
