"""The angle-based lens under the network."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from trainables.lens.contraction import undo

PRINCIPAL_POINT = ("cx", "cy")
INTRINSICS = ("fx", "fy", *PRINCIPAL_POINT)
RADIAL = ("k1", "k2", "k3", "k4", "k5", "k6", "k7", "k8")
"""`kN` multiplies the Nth power of the ideal radius, so OpenCV's k1 is `k2` here."""
DECENTRING = ("p1", "p2", "s1", "s2", "t1", "t2", "s3", "s4")
SENSOR_TILT = ("tau_x", "tau_y")
"""In radians, as in OpenCV's model with 14 coefficients."""
PARAMETERS = (*INTRINSICS, "skew", *RADIAL, *DECENTRING, *SENSOR_TILT)
SHARED_FOCAL = "f"
"""The name of a fit's unknown that changes fx and fy by the same amount."""

PINHOLE, STEREOGRAPHIC, EQUIDISTANT = 1.0, 0.5, 0.0

_TINY = 1e-30  # Keeps the direction from the axis, and its gradient, finite on the axis.
_SCAN = 256
_TABLE = 2048
_MAX_TILT_SCALE = (
    4.0  # Bounds the tilt's perspective division, which keeps it finite and bijective.
)


@dataclass(frozen=True, eq=False)
class Parametric:
    """Rays to pixels through a radial profile, decentring, sensor tilt and a camera matrix.

    A ray at the angle θ from the axis has the ideal radius u = tan(bend·θ) / bend, and lands at
    the radius u·(1 + Σ kN·uᴺ). Each stage is one to one, so the lens cannot fold.
    """

    bend: float
    parameters: Tensor
    """(..., len(PARAMETERS)). Leading dimensions give each point its own, for Jacobians."""
    limit: float
    """The angle in radians past which the radial profile goes on as a straight line."""
    rim: float
    """The radius, in focal lengths, past which decentring stops growing."""

    @classmethod
    def ideal(cls, bend: float, focal: float, centre: Tensor) -> Self:
        parameters = centre.new_zeros(len(PARAMETERS))
        parameters[:2], parameters[2:4] = focal, centre
        return cls(bend, parameters, _horizon(bend), rim=1.0)

    def project(self, points: Tensor) -> Tensor:
        """(..., 3) in the camera frame → (..., 2) pixels."""
        (fx, fy, cx, cy, skew), radial, decentring = self._unpack()
        off_axis = _radius(points[..., :2])
        radius, _ = self._profile(torch.atan2(off_axis, points[..., 2]), radial)
        xy = points[..., :2] * (radius / off_axis)[..., None]
        x, y = self._apply_tilt(xy + self._decentre(xy, decentring)).unbind(-1)
        return torch.stack([fx * x + skew * y + cx, fy * y + cy], -1)

    def unproject(self, pixels: Tensor) -> Tensor:
        """(..., 2) pixels → (..., 3) unit rays."""
        (fx, fy, cx, cy, skew), radial, decentring = self._unpack()
        y = (pixels[..., 1] - cy) / fy
        x = (pixels[..., 0] - cx - skew * y) / fx
        untilted = self._invert_tilt(torch.stack([x, y], -1))
        xy = undo(lambda xy: self._decentre(xy, decentring), untilted)
        radius = _radius(xy)

        # The table is so close that one step of Newton's method ends it, and gives the gradient.
        spacing, angles = self._angles
        place = (radius.detach() / spacing).nan_to_num().clamp(max=_TABLE - 1)
        below = place.long()
        angle = angles[below].lerp(angles[1:][below], place - below)
        reached, slope = self._profile(angle, radial)
        angle = (angle + (radius - reached) / slope).clamp(max=math.pi)
        return torch.cat([xy * (angle.sin() / radius)[..., None], angle.cos()[..., None]], -1)

    def covering(self, reach: float) -> Self | None:
        """This lens for corners seen up to the angle `reach`, or None if it folds before that.

        Past `reach` the polynomial is followed until its slope has halved or doubled.
        """
        (fx, fy, *_), radial, decentring = self._unpack()
        horizon = _horizon(self.bend)
        if not (reach < horizon and fx > 0 and fy > 0):
            return None
        inside = torch.linspace(0, reach, _SCAN, dtype=fx.dtype)
        outside = reach + (horizon - reach) * torch.linspace(0, 1, _SCAN, dtype=fx.dtype) ** 2
        angles = torch.cat([inside, outside]).to(fx.device)
        radius, slope = replace(self, limit=horizon)._profile(angles, radial)
        growth = slope[_SCAN:] / slope[_SCAN]
        steady = int(((growth > 0.5) & (growth < 2)).cumprod(0).sum())
        rim = 1.25 * float(radius[_SCAN])
        size = torch.stack(decentring).abs()
        decentring_slope = 6 * rim * size[:4].sum() + 4 * rim**3 * size[4:].sum()
        if not (slope[:_SCAN].min() > 0 and decentring_slope < 1):
            return None
        return replace(self, limit=float(outside[steady - 1]), rim=rim)

    @cached_property
    def _angles(self) -> tuple[float, Tensor]:
        """A spacing of radii, and the angle at each up to just past `limit`."""
        radial = tuple(k.detach() for k in self._unpack()[1])
        scan = torch.linspace(0, self.limit, 4 * _SCAN, dtype=radial[0].dtype).to(radial[0].device)
        reached, _ = self._profile(scan, radial)
        spacing = float(reached[-1]) / (_TABLE - 2)
        radii = spacing * torch.arange(_TABLE + 1).to(scan)
        angles = scan[torch.searchsorted(reached, radii).clamp(max=len(scan) - 1)]
        for _ in range(3):
            reached, slope = self._profile(angles, radial)
            angles = angles + (radii - reached) / slope
        return spacing, angles

    def _unpack(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], tuple[Tensor, ...]]:
        values = self.parameters.unbind(-1)[: -len(SENSOR_TILT)]
        return values[:5], values[5 : -len(DECENTRING)], values[-len(DECENTRING) :]

    @property
    def has_sensor_tilt(self) -> bool:
        return bool(self.parameters[..., -len(SENSOR_TILT) :].any())

    def _compute_tilt_homography(self) -> tuple[Tensor, ...]:
        """Return a, b, c, g, h of OpenCV's tilt matrix, [[a, 0, 0], [b, c, 0], [g, h, 1]]."""
        tau_x, tau_y = self.parameters[..., -len(SENSOR_TILT) :].unbind(-1)
        tan_x, tan_y, sec_x, sec_y = tau_x.tan(), tau_y.tan(), 1 / tau_x.cos(), 1 / tau_y.cos()
        return sec_y, -tan_x * tan_y, sec_x, tan_y * sec_x, -tan_x

    def _apply_tilt(self, xy: Tensor) -> Tensor:
        """Map (..., 2) points from the plane normal to the axis onto the tilted sensor."""
        if not (self.parameters.requires_grad or self.has_sensor_tilt):
            return xy
        (a, b, c, g, h), (x, y) = self._compute_tilt_homography(), xy.unbind(-1)
        depth = (1 + g * x + h * y).clamp(1 / _MAX_TILT_SCALE, _MAX_TILT_SCALE)
        return torch.stack([a * x / depth, (b * x + c * y) / depth], -1)

    def _invert_tilt(self, xy: Tensor) -> Tensor:
        if not (self.parameters.requires_grad or self.has_sensor_tilt):
            return xy
        a, b, c, g, h = self._compute_tilt_homography()
        x = xy[..., 0] / a
        y = (xy[..., 1] - b * x) / c
        inverse_depth = (1 - g * x - h * y).clamp(1 / _MAX_TILT_SCALE, _MAX_TILT_SCALE)
        return torch.stack([x / inverse_depth, y / inverse_depth], -1)

    def _profile(self, angle: Tensor, radial: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """The radius in focal lengths at each angle, and its slope."""
        held = angle.clamp(max=self.limit)
        ideal = torch.tan(self.bend * held) / self.bend if self.bend else held
        gain, growth = radial[-1], ideal.new_zeros(())
        for k in (*radial[-2::-1], ideal.new_ones(())):  # Horner's rule, with the derivative.
            gain, growth = k.addcmul(gain, ideal), gain.addcmul(growth, ideal)
        slope = gain.addcmul(growth, ideal) * (1 + (self.bend * ideal) ** 2)
        return ideal * gain + slope * (angle - held), slope

    def _decentre(self, xy: Tensor, decentring: tuple[Tensor, ...]) -> Tensor:
        """Brown's tangential terms (p), the thin prism (s) and a tilt that grows outwards (t)."""
        p1, p2, s1, s2, t1, t2, s3, s4 = decentring
        x, y = (xy * (self.rim / _radius(xy).clamp(min=self.rim))[..., None]).unbind(-1)
        r2 = x * x + y * y
        tilt = (2 * p2 + t1 * r2) * x + (2 * p1 + t2 * r2) * y
        return torch.stack(
            [x * tilt + r2 * (p2 + s1 + s3 * r2), y * tilt + r2 * (p1 + s2 + s4 * r2)], -1
        )


def _horizon(bend: float) -> float:
    """The widest angle that a projection holds, a little short of where its radius diverges."""
    return 0.97 * math.pi / max(1, 2 * bend)


def _radius(xy: Tensor) -> Tensor:
    return (xy[..., 0].square() + xy[..., 1].square() + _TINY).sqrt()
