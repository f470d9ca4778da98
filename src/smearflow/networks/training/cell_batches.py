"""Batches for the classifier: cells as other films would show them, drawn so that rare types are seen often."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smearflow.arrays import Array
from smearflow.cell_types import GROUP_OF, LABELS, members
from smearflow.networks.shipped import CROP_PX, CROP_UM
from smearflow.networks.training import augmentation, fitting
from smearflow.networks.training.cell_crops import KEPT_UM, CellCrops
from smearflow.networks.training.datasets import CUT_OUT
from smearflow.networks.training.draws import Draws, Rows, where

_PX_PER_UM = CROP_PX / CROP_UM
# In a thick film a cell dries small and dark. This is the most, as a log, by which each group's diameter then falls.
_MOST_CONTRACTION = {"neutrophil": 0.5, "eosinophil": 0.45, "basophil": 0.3, "monocyte": 0.25, "blast": 0.25}
_MOST_CONTRACTION |= {"lymphocyte": 0.2, "immature_granulocyte": 0.2}
# Shares of the examples.
_FULL_STRENGTH, _RESPREAD, _CROWDED, _TIGHT, _ON_BLACK, _PASTED = 0.8, 0.25, 0.25, 0.04, 0.03, 0.25
_EOSIN_WASH = 0.25  # also a share of the examples
_SCALE_ERROR, _CYTOPLASM_DEPTH, _CYTOPLASM_TINT = 0.09, 0.2, 0.03
_LEAST_SHARE = 0.03  # of each type, in a laboratory that labelled none of it


@dataclass(frozen=True)
class Batch:
    """`rgb` is (cells, 3, CROP_PX, CROP_PX) from 0 to 1. The others are (cells, LABELS).

    `allowed` marks the types that a cell's label allows. `log_prior` is how common each is in the cell's laboratory.
    """

    rgb: Tensor
    allowed: Tensor
    log_prior: Tensor


@dataclass
class _View:
    od: Tensor
    cell: Tensor
    nucleus: Tensor


class CellBatches:
    """Draws batches from some rows of the crops, which it keeps on the training device."""

    def __init__(self, cells: CellCrops, rows: Array) -> None:
        table, self.device = cells.table.iloc[rows], fitting.device()
        names, lab = np.unique(table.lab, return_inverse=True)
        allowed = np.array([[not given or label in members(given) for label in LABELS] for given in table.label])
        weights = table.groupby(["lab", "label"]).path.transform("size").to_numpy().clip(min=25) ** -0.45
        weights = weights * [dataset.weight for dataset in table.dataset]
        shares = np.array([weights[lab == at] @ _spread(allowed[lab == at]) for at in range(len(names))])
        is_cut_out = np.array([dataset.kind == CUT_OUT for dataset in table.dataset])
        is_host = (table.radius_um.to_numpy() > 0) & ~is_cut_out
        # A cell borrows surroundings and neighbours from its own laboratory; one that was cut out, from any.
        peers = [(is_host & (lab == at)) + 1e-9 * is_host + 1e-18 for at in range(len(names))]
        on_glass = [rows[(lab == at) & ~is_cut_out] for at in range(len(names))]
        self.stains = augmentation.Stains([cells.palette(some) for some in on_glass], self.device)
        self.layers = self._held(cells.layers[rows]).permute(0, 3, 1, 2).contiguous()
        self.glass = self._held(cells.glass[rows, :, None, None] / 255)
        self.lab, self.allowed, self.weights = self._held(lab), self._held(allowed), self._held(weights)
        self.log_prior = self._held(np.log(_spread(shares) + _LEAST_SHARE))
        self.peers, self.is_cut_out = self._held(np.array(peers)), self._per_cell(is_cut_out)
        self.radius_um = self._per_cell(table.radius_um.to_numpy())
        self.contraction = self._per_cell([_MOST_CONTRACTION.get(GROUP_OF.get(name, name), 0) for name in table.label])

    def _held(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None, device=self.device)

    def _per_cell(self, values: Array | list[float]) -> Tensor:
        return self._held(np.asarray(values, float)).view(-1, 1, 1, 1)

    def _peers_of(self, cells: Tensor) -> Tensor:
        by_lab = torch.multinomial(self.peers, len(cells), replacement=True)
        return by_lab.gather(0, self.lab[cells][None])[0]

    def _view(self, cells: Tensor, zoom: Tensor, offset_um: Tensor, half_box_um: Tensor | None = None) -> _View:
        """The cells, turned and flipped at random. Beyond `half_box_um` from its centre, each picture is mirrored."""
        draw = Draws.like(cells)
        line = (torch.arange(CROP_PX, device=self.device) - (CROP_PX - 1) / 2) / _PX_PER_UM
        places = line - offset_um[..., 0]  # (cells, 2, CROP_PX): along x, and along y
        if half_box_um is not None:
            half_box_um = half_box_um[..., 0]
            places = half_box_um - ((places + half_box_um) % (4 * half_box_um) - 2 * half_box_um).abs()
        aspect, flip, angle = draw.factor(0.05), 2 * draw.chance(0.5) - 1, draw.uniform(0, 2 * math.pi)
        places = places[..., None] / zoom / (KEPT_UM / 2)
        x, y = places[:, :1].mT * aspect * flip, places[:, 1:] / aspect
        u, v = x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()
        grid = torch.stack([u[:, 0], v[:, 0]], dim=3)
        seen = functional.grid_sample(self.layers[cells].float(), grid, "bilinear", "reflection", False).div_(255)
        masks = seen[:, 3:] * (u.abs().maximum(v.abs()) <= 1)
        return _View(augmentation.density(seen[:, :3], self.glass[cells]), masks[:, :1], masks[:, 1:])

    def _among_neighbours(self, od: Tensor, cell: Tensor, peers: Tensor, reach_um: Tensor, zoom: Tensor) -> Tensor:
        """Without this, only leukaemia would show white cells that touch."""
        draw = Draws.like(od)
        start = draw.uniform(0, 2 * math.pi)
        for turn, chance in ((0.0, 1.0), (2.1, 0.5), (4.2, 0.4)):
            others, angle = self._peers_of(peers), start + turn + draw.normal(0.3)
            distance_um = reach_um + zoom * (self.radius_um[others] + draw.uniform(-2, 1))
            beside = self._view(others, zoom, distance_um * torch.cat([angle.cos(), angle.sin()], dim=1))
            od = od.lerp(beside.od, _with_rim(beside.cell) * (1 - cell * draw.chance(0.6)) * draw.chance(chance))
        return od

    def _with_other_cytoplasm(self, view: _View, cells: Tensor) -> Tensor:
        """Some stains leave neutrophils darker and pinker than others leave eosinophils, so granules must decide."""
        draw, eosin = Draws.like(cells), self.stains.stains[self.lab[cells], 0, :, None, None]
        wash = eosin * draw.uniform(0, 0.8) * draw.chance(_EOSIN_WASH)
        other = view.od * draw.factor(_CYTOPLASM_DEPTH) + draw.normal(_CYTOPLASM_TINT, 3) + wash
        return view.od.lerp(other, (view.cell - view.nucleus).clamp(min=0))

    def _in_colours_of(self, hosts: Tensor, od: Tensor, cell: Tensor) -> Tensor:
        """A cell that was cut out takes the chromatin's colour of the film that it is pasted into."""
        draw = Draws.like(od)
        mean_od = (od * cell).sum(dim=(2, 3), keepdim=True) / (cell.sum(dim=(2, 3), keepdim=True) + 1)
        usual_od = self.stains.stains[self.lab[hosts], 1:].mean(dim=1)[..., None, None]
        return (od - mean_od) * draw.uniform(0.8, 1.6) + usual_od * draw.factor(0.15)

    def draw(self, size: int) -> Batch:
        """A batch of `size` cells."""
        cells = torch.multinomial(self.weights, size, replacement=True)
        draw, hosts, is_cut_out = Draws.like(cells), self._peers_of(cells), self.is_cut_out[cells]
        has_outline = (self.radius_um[cells] > 0).float()
        pasted = is_cut_out * draw.chance(_PASTED)
        on_black = (is_cut_out - pasted).maximum(has_outline * draw.chance(_ON_BLACK))
        respread = has_outline * draw.chance(_RESPREAD) * (1 - is_cut_out)
        zoom, offset_um = draw.factor(_SCALE_ERROR), draw.normal(0.5, 2)
        spread = respread * (draw.normal(0.06) - draw.uniform(-0.25, 1) * self.contraction[cells])
        radius_um = self.radius_um[cells] * zoom * spread.exp()
        half_box_um = (radius_um + draw.uniform(0, 1.5, 2)).masked_fill(has_outline * draw.chance(_TIGHT) == 0, 99.0)

        own = self._view(cells, zoom * spread.exp(), offset_um, half_box_um)
        cell = where(is_cut_out, lambda rows: _without_fringe(own.cell[rows]), _with_rim(own.cell))
        # The same stain lies in a smaller area, while the red cells keep their size.
        tinted = self._with_other_cytoplasm(own, cells) * (-spread * draw.uniform(0, 1)).exp()
        moved = where(pasted, lambda rows: self._in_colours_of(hosts[rows], tinted[rows], cell[rows]), tinted)

        def in_hosts_film(rows: Rows) -> Tensor:
            around = self._view(hosts[rows], zoom[rows], offset_um[rows])
            return torch.lerp(around.od * (1 - _with_rim(around.cell)), moved[rows], cell[rows])

        od = where(respread + pasted, in_hosts_film, moved)
        sources = torch.where(pasted.flatten() > 0, hosts, cells)
        few = slice(round(size * _CROWDED))  # the batch is in random order
        crowded = self._among_neighbours(od[few], cell[few], sources[few], radius_um[few], zoom[few])
        od[few] = od[few].lerp(crowded, (has_outline * (1 - on_black))[few])

        strength = 0.25 + 0.75 * draw.chance(_FULL_STRENGTH - 0.4 * on_black)
        rgb = self.stains.restain(od, self.glass[sources], self.lab[sources], strength)
        rgb = augmentation.rephotograph(augmentation.turn_hues(rgb, strength), _PX_PER_UM, strength)
        shown = where(on_black, lambda rows: augmentation.cut_out(rgb[rows], own.cell[rows]), rgb)
        return Batch(shown, self.allowed[cells], self.log_prior[self.lab[cells]])


def _spread(rows: Array) -> Array:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def _with_rim(mask: Tensor) -> Tensor:
    return (2 * augmentation.blur(mask, mask.new_ones(()))).clamp(max=1)


def _without_fringe(mask: Tensor) -> Tensor:
    return augmentation.blur(mask, mask.new_ones(())) ** 4
