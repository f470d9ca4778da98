"""Give an image the stain, light and optics of another laboratory, so that its look says nothing of its label."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from smearflow.arrays import Array, Rgb
from smearflow.images.colour import USUAL_GLASS, glass_colour

_LEVELS = np.maximum(np.arange(256, dtype=np.float32), 4)
_OPPONENTS = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[3], [2], [6]])  # brightness, and two hues


def density(rgb: Rgb, glass: Array) -> Array:
    """Optical density against the bare glass, (height, width, 3) in float32."""
    return cv2.LUT(rgb, np.log(glass / _LEVELS[:, None]).astype(np.float32)[:, None])


def to_rgb(optical_density: Array, glass: Array) -> Rgb:
    return cv2.convertScaleAbs(cv2.transform(cv2.exp(-optical_density), np.diag(glass)))


@dataclass(frozen=True)
class Palette:
    """A laboratory's colours: its glass in RGB, and its red cells, pale chromatin and dark chromatin as densities."""

    glass: Array
    stains: Array

    @classmethod
    def of(cls, crops: Sequence[Rgb]) -> Palette:
        """From crops of about 24 µm, each centred on a white cell."""
        glasses, stains = [], []
        for crop in crops:
            glass = glass_colour(crop)
            od, side = density(crop, glass), len(crop)
            radius = np.hypot(*(np.indices((side, side)) - side / 2)) / side
            inner, outer = od[radius < 0.2], od[(radius > 0.4) & (od[..., 1] > 0.15)]
            inner = inner[np.argsort(inner[:, 1])]
            if len(outer) > side:
                fifth = len(inner) // 5
                parts = outer, inner[fifth : 2 * fifth], inner[-fifth:]
                glasses.append(glass)
                stains.append([np.median(part, axis=0) for part in parts])
        return cls(np.median(glasses, axis=0), np.median(stains, axis=0))


def _smooth_noise(rng: Generator, shape: tuple[int, ...], knots: int) -> Array:
    noise = rng.standard_normal((knots, knots), dtype=np.float32)
    return cv2.resize(noise, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def _stain_matrix(rng: Generator, own: Palette, other: Palette) -> Array:
    """The 3×3 mix of densities that takes one palette near another, held close to a plain gain."""
    target = other.stains * np.exp(rng.normal(0, 0.2, (3, 1)) * [[1.3], [0.3], [0.3]])
    source = own.stains
    weights = 1 / np.linalg.norm(source, axis=1, keepdims=True)
    prior = np.diag(target.sum(axis=0) / source.sum(axis=0))
    a, b, ridge = source * weights, target * weights, 0.01
    matrix: Array = np.linalg.solve(a.T @ a + ridge * np.eye(3), a.T @ b + ridge * prior).T
    return matrix


def _closed_condenser(rng: Generator, od: Array) -> Array:
    """Poor optics: glare lifts the darkest parts, every cell's body greys, and its edge gains a rim and a halo."""
    body = 1 - cv2.exp(-np.maximum(cv2.GaussianBlur(od[..., 1], (0, 0), 0.8) - 0.03, 0) / 0.1)
    rim = cv2.GaussianBlur(body, (0, 0), 0.8) - cv2.GaussianBlur(body, (0, 0), rng.uniform(1.5, 4))
    shade = body * rng.uniform(0, 0.4) + rim * rng.uniform(0, 0.7)
    od = od + cv2.merge([shade * tint for tint in rng.normal(1, 0.2, 3).tolist()])
    glare = rng.uniform(0, 0.3)
    return np.asarray(-cv2.log((cv2.exp(-od) + glare) / (1 + glare)) * (1 + glare * rng.uniform(0, 1.5)))


def restain(rng: Generator, od: Array, glass: Array, own: Palette, others: Sequence[Palette], strength: float) -> Rgb:
    matrix = np.eye(3)
    if rng.random() < 0.6 * strength:
        other, share = others[int(rng.integers(len(others)))], rng.uniform(0.4, 1)
        matrix = (1 - share) * matrix + share * _stain_matrix(rng, own, other)
        glass = (1 - share) * glass + share * other.glass
    if rng.random() < 0.3 * strength:
        glass = np.full(3, rng.uniform(190, 265))
    mix = np.eye(3) + rng.normal(0, 0.07 * strength, (3, 3))
    od = cv2.transform(od, mix @ matrix * np.exp(rng.normal(0, 0.2 * strength)))
    if rng.random() < 0.5 * strength:  # a camera's tone curve: dark chromatin flattens, or pale cytoplasm fades
        od = cv2.pow(np.maximum(od, 1e-3), float(np.exp(rng.normal(0, 0.22))))
    if rng.random() < 0.35 * strength:
        od = _closed_condenser(rng, od)
    if rng.random() < 0.4 * strength:
        shade = _smooth_noise(rng, od.shape, 3) * rng.uniform(0, 0.08)
        shade += _smooth_noise(rng, od.shape, int(rng.integers(8, 40))) * rng.uniform(0, 0.08)
        od += cv2.merge([shade] * 3)
    return to_rgb(od, glass * np.exp(rng.normal(0, 0.05 * strength, 3) + rng.normal(0, 0.06 * strength)))


def recolour(rng: Generator, rgb: Rgb) -> Rgb:
    """Colours that no known laboratory has: the hues turn and shear about the glass's, and now and then vanish."""
    angle, saturation = rng.normal(0, 0.45), np.exp(rng.normal(0, 0.35)) * (rng.random() > 0.1)
    change = np.eye(3)
    change[1:, 1:] = saturation * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    change += rng.normal(0, [[0, 0.3, 0.3], [0.08, 0.2, 0.2], [0.08, 0.2, 0.2]])
    matrix = _OPPONENTS.T @ change @ _OPPONENTS
    return cv2.transform(rgb, np.c_[matrix, USUAL_GLASS - matrix @ USUAL_GLASS])


def rephotograph(rng: Generator, rgb: Rgb, px_per_um: float, strength: float) -> Rgb:
    if rng.random() < 0.65 * strength:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.05, 0.3) * px_per_um)
    if rng.random() < 0.5 * strength:
        noise = np.empty(rgb.shape, np.int16)
        cv2.setRNGSeed(int(rng.integers(2**31)))
        cv2.randn(noise, np.zeros(3), np.full(3, rng.uniform(1, 7)))
        rgb = cv2.add(rgb, noise, dtype=cv2.CV_8U)
    if rng.random() < 0.3 * strength:
        amount = rng.uniform(0.3, 1.3)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.8, 2.5)), -amount, 0)
    if rng.random() < 0.4 * strength:
        saturation = np.exp(rng.normal(-0.05, 0.25))
        rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3)
    if rng.random() < 0.3 * strength:
        _, jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return rgb


def random_view(rng: Generator, centre: Array, zoom: float, size: int, stretch: float = 0.05) -> Array:
    """The 2×3 matrix of a turned, flipped and zoomed view of `size` pixels around a point."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    aspect = np.exp(rng.normal(0, stretch))
    linear = np.diag([aspect * rng.choice([-1, 1]), 1 / aspect]) @ turn * zoom
    return np.asarray(np.c_[linear, (size - 1) / 2 - linear @ centre])


def warp(image: Array, view: Array, size: int) -> Array:
    return cv2.warpAffine(image, view, (size, size), borderMode=cv2.BORDER_REFLECT)
