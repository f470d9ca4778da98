"""The task that runs a pretrained backbone over a batch of whole images."""

from functools import lru_cache

import pyarrow as pa

from smearflow.classification.model import describe_image
from smearflow.errors import ImageError
from smearflow.images import read
from smearflow.networks import shipped
from smearflow.storage import models
from smearflow.storage.directory import StoreDirectory
from smearflow.tasks.policy import BATCH_TIMEOUT_S, is_connection_fault, log, step


@lru_cache(1)
def _network(directory: StoreDirectory, key: str) -> shipped.Network:
    return shipped.start(models.backbone(directory, key))


@step("describe images", BATCH_TIMEOUT_S)
def describe_batch(location: str, key: str, images: pa.Table) -> dict[str, str]:
    """Store the features of the images, by `content_hash`, and return why any `path` could not be read."""
    directory, vectors, refused = StoreDirectory(location), {}, {}
    for image in images.to_pylist():
        try:
            vectors[image["content_hash"]] = describe_image(_network(directory, key), read.load(image["path"]).rgb)
        except ImageError as error:
            if is_connection_fault(error):
                raise
            refused[image["path"]] = str(error).removeprefix(f"{image['path']}: ")
    models.keep_vectors(directory, key, vectors)
    log("Described %d images, and refused %d.", len(vectors), len(refused))
    return refused
