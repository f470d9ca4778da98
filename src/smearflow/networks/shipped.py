"""The shipped networks, and the conventions that training and inference share."""

import os
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from smearflow.arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # only this, set before it loads, stops ONNX Runtime's uploader and device id

import onnxruntime

onnxruntime.disable_telemetry_events()  # on Windows the variable does not cover the trace log

SEGMENTATION = Path(__file__).with_name("segmentation.onnx")
CLASSIFIER = Path(__file__).with_name("classifier.onnx")
RED_SHAPES = Path(__file__).with_name("red_shapes.onnx")

SEGMENTATION_PX_PER_UM = 4.0
SEGMENTATION_STRIDE = 16
MAPS = ("white", "nucleus", "white_core", "red", "red_core", "platelet")
WHITE, NUCLEUS, WHITE_CORE, RED, RED_CORE, PLATELET = range(len(MAPS))

CROP_UM = 24.0
CROP_PX = 128
EMBEDDING_SIZE = 256

_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


@dataclass(frozen=True)
class Network:
    """An ONNX model, ready to run."""

    session: Any

    @property
    def metadata(self) -> dict[str, str]:
        """What was fitted beside the weights and stored in their file, each entry as JSON."""
        return dict(self.session.get_modelmeta().custom_metadata_map)

    def __call__(self, first: Array, **others: Array) -> list[Array]:
        """The outputs for a batch. Images are (n, height, width, 3) in uint8. Further inputs go by name."""
        outputs: list[Array] = self.session.run(None, {self.session.get_inputs()[0].name: first, **others})
        return outputs


def start(onnx: Path | bytes) -> Network:
    """Load a network, on the GPU if ONNX Runtime's CUDA build is installed.

    Otherwise it runs on one thread: the workers, one to a core, give the parallelism.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
    return Network(onnxruntime.InferenceSession(onnx, options, providers=providers))


load = cache(start)


@cache
def digest(path: Path) -> str:
    """A short hash of a file of weights, which results record as their version."""
    return sha256(path.read_bytes()).hexdigest()[:12]
