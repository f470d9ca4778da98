"""Give pictures the stain, light and optics of other laboratories, so that their look says nothing of their labels.

Everything works on whole batches, (pictures, 3, height, width) in float32, on whichever device holds them.
RGB runs from 0 to 1. `strength` is (pictures, 1, 1, 1): 1 for the full range, and 0 for no change.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smearflow.networks.training.density import DARKEST_LEVEL, Palette
from smearflow.networks.training.draws import Draws, where

OTHER_LABORATORY, INVENTED_DYES, TURNED_HUES = 0.65, 0.5, 0.25  # shares of the pictures, at full strength
_RIDGE = 0.01


def density(rgb: Tensor, glass: Tensor) -> Tensor:
    """Optical density against each picture's glass, which is (pictures, 3, 1, 1)."""
    return (glass / rgb.clamp(min=DARKEST_LEVEL / 255)).log()


def blur(images: Tensor, sigma_px: Tensor) -> Tensor:
    """A Gaussian blur of square pictures, with a width of its own for each."""
    places = torch.arange(images.shape[-1], device=images.device)
    kernel = (-0.5 * ((places[:, None] - places) / sigma_px.clamp(min=0.05)) ** 2).softmax(dim=-1)
    return kernel @ images @ kernel.mT


def _mixed(images: Tensor, matrix: Tensor) -> Tensor:
    return (matrix @ images.flatten(2)).view_as(images)


def _inverse(matrices: Tensor) -> Tensor:
    """Of 3×3 matrices, by their cofactors: torch's solvers may wait for the CPU, which a CUDA graph cannot."""
    cofactors = matrices.roll(-1, dims=1).cross(matrices.roll(1, dims=1), dim=2)
    return cofactors.mT / (matrices[:, :1] * cofactors[:, :1]).sum(dim=2, keepdim=True)


def _smooth_noise(images: Tensor, knots: int) -> Tensor:
    noise = torch.randn(len(images), 1, knots, knots, device=images.device)
    return functional.interpolate(noise, images.shape[2:], mode="bilinear")


class Stains:
    """Restains pictures in the colours of known laboratories, and of invented ones."""

    def __init__(self, palettes: Sequence[Palette], device: torch.device) -> None:
        self.glasses = torch.tensor(np.array([palette.glass for palette in palettes]) / 255).float().to(device)
        self.stains = torch.tensor(np.array([palette.stains for palette in palettes])).float().to(device)
        self.identity = torch.eye(3, device=device)

    def _invented(self, own: Tensor) -> Tensor:
        """Eosin and azure, varied apart: red cells from orange through grey to green, nuclei from magenta to blue.

        Eosinophils' granules follow the red cells, as they do on a slide.
        """
        draw = Draws.like(own)
        one = torch.ones_like(draw.normal(0))
        red = torch.cat([draw.uniform(0.35, 1.25), one, draw.uniform(0.5, 1.2)], dim=1) * 0.45 * draw.factor(0.35)
        dark = torch.cat([draw.uniform(0.25, 0.9), one, draw.uniform(0.1, 0.45)], dim=1) * 2.0 * draw.factor(0.3)
        red, dark = red.view(-1, 1, 3), dark.view(-1, 1, 3)
        return torch.cat([red, own[:, 1:] * dark / own[:, 2:]], dim=1)

    def _matrix(self, own: Tensor, target: Tensor) -> Tensor:
        """The 3×3 mix of densities that takes one palette near another, held close to a plain gain."""
        weights = 1 / own.norm(dim=2, keepdim=True)
        gain = torch.diag_embed(target.sum(dim=1) / own.sum(dim=1))
        a, b = own * weights, target * weights
        mix: Tensor = _inverse(a.mT @ a + _RIDGE * self.identity) @ (a.mT @ b + _RIDGE * gain)
        return mix.mT

    def restain(self, od: Tensor, glass: Tensor, palette: Tensor, strength: Tensor) -> Tensor:
        """RGB from densities. `palette` is the index of each picture's own."""
        draw, own = Draws.like(od), self.stains[palette]
        other = torch.randint(len(self.stains), (len(od),), device=od.device)
        target = self.stains[other] * torch.cat([draw.factor(0.26), draw.factor(0.06, 2)], dim=1)[..., 0]
        target = target.lerp(self._invented(own), draw.chance(INVENTED_DYES)[..., 0])
        share = draw.chance(OTHER_LABORATORY * strength) * draw.uniform(0.5, 1)
        matrix = torch.lerp(self.identity, self._matrix(own, target), share[..., 0])
        matrix = (self.identity + draw.matrix(0.06) * strength[..., 0]) @ matrix
        od = _mixed(od, matrix * (draw.factor(0.2) ** strength)[..., 0])
        od = _sometimes(_tone_curve, od, 0.5 * strength)
        od = _sometimes(_closed_condenser, od, 0.3 * strength)
        shade = _smooth_noise(od, 3) * draw.uniform(0, 0.08) + _smooth_noise(od, 20) * draw.uniform(0, 0.06)
        glass = glass.lerp(self.glasses[other, :, None, None], share)
        glass = glass.lerp(draw.uniform(0.55, 1.04), draw.chance(0.3 * strength))
        glass = glass * (draw.factor(0.06, 3) * draw.factor(0.06)) ** strength
        return (glass.log() - shade * draw.chance(0.4 * strength) - od.clamp(min=-0.15)).exp_().clamp_(0, 1)


def _tone_curve(od: Tensor) -> Tensor:
    """Another camera's: dark chromatin flattens, or pale cytoplasm fades."""
    return (od.clamp(min=1e-3).log() * Draws.like(od).factor(0.22)).exp()


def _closed_condenser(od: Tensor) -> Tensor:
    """Poor optics: glare lifts the darkest parts, every cell's body greys, and its edge gains a rim and a halo."""
    draw = Draws.like(od)
    fine = draw.uniform(0.7, 0.9)
    body = 1 - (-(blur(od[:, 1:2], fine) - 0.03).clamp(min=0) / 0.1).exp()
    rim = blur(body, fine) - blur(body, draw.uniform(1.5, 4))
    od = od + (body * draw.uniform(0, 0.4) + rim * draw.uniform(0, 0.7)) * (1 + draw.normal(0.2, 3))
    glare = draw.uniform(0, 0.3)
    return -(((-od).exp() + glare) / (1 + glare)).log() * (1 + glare * draw.uniform(0, 1.5))


def turn_hues(rgb: Tensor, strength: Tensor) -> Tensor:
    """Colours that no known laboratory has: the hues turn and shear about the glass's, and now and then vanish."""
    return _sometimes(_turned_hues, rgb, TURNED_HUES * strength)


def _turned_hues(rgb: Tensor) -> Tensor:
    draw = Draws.like(rgb)
    glass = functional.avg_pool2d(rgb, 8).amax(dim=(2, 3), keepdim=True)
    stain = rgb - glass
    grey = stain.mean(dim=1, keepdim=True)
    colour, angle = stain - grey, draw.normal(0.45)
    quarter_turned = (colour.roll(1, dims=1) - colour.roll(-1, dims=1)) / 3**0.5
    colour = (colour * angle.cos() + quarter_turned * angle.sin()) * draw.factor(0.35) * draw.chance(0.92)
    stain = grey * (1 + draw.normal(0.06, 3)) + colour + _mixed(colour, draw.matrix(0.2))
    return (glass + stain).clamp(0, 1)


def _softened(rgb: Tensor, px_per_um: float) -> Tensor:
    return blur(rgb, Draws.like(rgb).uniform(0.05, 0.32) * px_per_um)


def _noisy(rgb: Tensor) -> Tensor:
    return rgb + torch.randn_like(rgb) * Draws.like(rgb).uniform(0.003, 0.025)


def _sharpened(rgb: Tensor) -> Tensor:
    draw, grey = Draws.like(rgb), rgb.mean(dim=1, keepdim=True)
    return rgb + draw.uniform(0.3, 2.0) * (grey - blur(grey, draw.uniform(0.7, 2.5)))


def _coarse_colour(rgb: Tensor, px_per_um: float) -> Tensor:
    """As JPEG keeps it."""
    grey = rgb.mean(dim=1, keepdim=True)
    return grey + blur(rgb - grey, Draws.like(rgb).uniform(0.1, 0.25) * px_per_um)


def _saturated(rgb: Tensor) -> Tensor:
    return rgb.mean(dim=1, keepdim=True).lerp(rgb, Draws.like(rgb).factor(0.3))


def _contrasted(rgb: Tensor) -> Tensor:
    rgb = rgb.clamp(0, 1)
    return rgb.lerp(rgb**2 * (3 - 2 * rgb), Draws.like(rgb).uniform(-0.5, 1))


def _sometimes(change: Callable[[Tensor], Tensor], rgb: Tensor, probability: Tensor) -> Tensor:
    return where(Draws.like(rgb).chance(probability), lambda rows: change(rgb[rows]), rgb)


def rephotograph(rgb: Tensor, px_per_um: float, strength: Tensor) -> Tensor:
    """Another lens and camera: softness, noise, coarse colour, and a phone's sharpening, saturation and contrast."""
    rgb = _sometimes(partial(_softened, px_per_um=px_per_um), rgb, 0.55 * strength)
    rgb = _sometimes(_noisy, rgb, 0.5 * strength)
    rgb = _sometimes(_sharpened, rgb, 0.4 * strength)
    rgb = _sometimes(partial(_coarse_colour, px_per_um=px_per_um), rgb, 0.3 * strength)
    rgb = _sometimes(_saturated, rgb, 0.5 * strength)
    return _sometimes(_contrasted, rgb, 0.3 * strength).clamp(0, 1)


def cut_out(rgb: Tensor, cell: Tensor) -> Tensor:
    """The cell alone on black, and often dark, as some data sets have it. `cell` is 1 on the cell."""
    return (rgb * cell * Draws.like(rgb).uniform(0.5, 1.1)).clamp(0, 1)
