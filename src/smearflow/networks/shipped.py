"""The two shipped networks, and the conventions that training and inference share."""

import os
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from smearflow.arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # only this, set before it loads, stops ONNX Runtime's uploader and device id

import onnxruntime

SEGMENTATION = Path(__file__).with_name("segmentation.onnx")
CLASSIFIER = Path(__file__).with_name("classifier.onnx")
RED_SHAPES = Path(__file__).with_name("red_shapes.npz")

SEGMENTATION_PX_PER_UM = 4.0
SEGMENTATION_STRIDE = 16
MAPS = ("white", "nucleus", "white_core", "red", "red_core", "platelet")
WHITE, NUCLEUS, WHITE_CORE, RED, RED_CORE, PLATELET = range(len(MAPS))

CROP_UM = 24.0
CROP_PX = 128
EMBEDDING_SIZE = 256


@dataclass(frozen=True)
class Network:
    session: Any

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self.session.get_modelmeta().custom_metadata_map)

    def __call__(self, rgb: Array, **others: Array) -> list[Array]:
        """The outputs for a batch of images, (n, height, width, 3) in uint8."""
        outputs: list[Array] = self.session.run(None, {"rgb": rgb, **others})
        return outputs


def start(onnx: Path | bytes) -> Network:
    """A network on one thread: the workers, one to a core, give the parallelism."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return Network(onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"]))


load = cache(start)


@cache
def digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()[:12]
