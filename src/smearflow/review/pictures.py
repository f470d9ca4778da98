"""Pictures cut from the users' own files: tiles for the viewer, and red cells and platelets for the galleries."""

import threading
from collections import OrderedDict

from smearflow.arrays import Rgb
from smearflow.errors import InputError
from smearflow.images import regions
from smearflow.images.encode import jpeg
from smearflow.images.regions import Window
from smearflow.images.resample import resize, square_around
from smearflow.review.open_sample import Row
from smearflow.storage import sources

TILE_PX = 512
_MOST_LEVEL = 20
_MOST_READ_PIXELS = 64_000_000
_MOST_DECODED_BYTES = 300_000_000
_SPOT_UM, _SPOT_PX = {"red_cells": 13.0, "platelets": 9.0}, 96


class Pictures:
    """Keeps the images that it decoded last, since a view asks for many parts of each."""

    def __init__(self) -> None:
        self._decoded: OrderedDict[str, Rgb] = OrderedDict()
        self._lock = threading.Lock()

    def _whole(self, image: Row) -> Rgb:
        with self._lock:
            key = image["content_hash"]
            if key not in self._decoded:
                self._decoded[key] = sources.picture_of(image).rgb
            self._decoded.move_to_end(key)
            while len(self._decoded) > 1 and sum(rgb.nbytes for rgb in self._decoded.values()) > _MOST_DECODED_BYTES:
                self._decoded.popitem(last=False)
            return self._decoded[key]

    def read(self, image: Row, window: Window, step: int = 1) -> Rgb:
        """A window of the image or slide with this index row, shrunk by `step`."""
        if image["kind"] == regions.IMAGE:
            part = self._whole(image)[window.top : window.bottom, window.left : window.right]
            return resize(part, max(1, round(window.width / step)), max(1, round(window.height / step)))
        slide = sources.slide_of(image)
        if window.width * window.height * (slide.level_for(step).width / slide.width) ** 2 > _MOST_READ_PIXELS:
            raise InputError("Zoom in: the slide has no coarser level.")
        with sources.reaching():
            return slide.read(window, step)

    def tile(self, image: Row, level: int, column: int, row: int) -> bytes:
        """A JPEG of at most `TILE_PX` a side, each of whose pixels is 2 ** `level` of the file's."""
        step = 2 ** min(level, _MOST_LEVEL)
        side = TILE_PX * step
        window = Window(column * side, row * side, (column + 1) * side, (row + 1) * side)
        window = window.clip(int(image["width"]), int(image["height"]))
        if min(window.width, window.height) <= 0:
            raise InputError("That tile lies outside the image.")
        return jpeg(self.read(image, window, step), 95 if step == 1 else 85)

    def around(self, image: Row, x: float, y: float, side_um: float) -> tuple[Rgb, Window]:
        """The square about a point, as far as the image reaches, and where it lies."""
        if not (0 <= x + 0.5 <= image["width"] and 0 <= y + 0.5 <= image["height"]):
            raise InputError("That point lies outside the image.")
        window = Window(round(x), round(y), round(x), round(y)).grown(round(side_um / 2 / image["pixel_size_um"]) + 1)
        window = window.clip(int(image["width"]), int(image["height"]))
        return self.read(image, window), window

    def spot(self, image: Row, table: str, x: float, y: float) -> bytes:
        """A JPEG of one of the `red_cells` or `platelets`."""
        rgb, window = self.around(image, x, y, _SPOT_UM[table])
        side_px = _SPOT_UM[table] / image["pixel_size_um"]
        return jpeg(square_around(rgb, x - window.left, y - window.top, side_px, _SPOT_PX, mirror=False), 88)
