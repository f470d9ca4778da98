"""The two shipped networks, and the conventions that training and inference share."""

from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from smearflow.arrays import Array

FOLDER = Path(__file__).parent

OUTLINE_PX_PER_UM = 4.0
OUTLINE_STRIDE = 16
MAPS = ("white", "nucleus", "white_core", "red", "red_core", "platelet")
WHITE, NUCLEUS, WHITE_CORE, RED, RED_CORE, PLATELET = range(len(MAPS))

CROP_UM = 24.0
CROP_PX = 128


@dataclass(frozen=True)
class Network:
    session: Any

    def __call__(self, rgb: Array) -> list[Array]:
        """The outputs for a batch of images, (n, height, width, 3) in uint8."""
        outputs: list[Array] = self.session.run(None, {"rgb": rgb})
        return outputs


@cache
def load(path: Path) -> Network:
    """A network on one thread: the workers, one to a core, give the parallelism."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return Network(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]))


@cache
def digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()[:12]
