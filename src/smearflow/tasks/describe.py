"""The task that runs a pretrained backbone over a batch of whole images."""

from functools import lru_cache

import pyarrow as pa
from prefect import task
from prefect.cache_policies import NO_CACHE

from smearflow.classification.model import describe_image
from smearflow.errors import ImageError
from smearflow.images.read import decode
from smearflow.networks import shipped
from smearflow.paths import open_path
from smearflow.storage import models
from smearflow.storage.directory import StoreDirectory


@lru_cache(1)
def _network(directory: StoreDirectory, key: str) -> shipped.Network:
    return shipped.start(models.backbone(directory, key))


@task(cache_policy=NO_CACHE, persist_result=False)
def describe_batch(location: str, key: str, images: pa.Table) -> dict[str, str]:
    """Store the features of the images, by `content_hash`, and return why any `path` could not be read."""
    directory, vectors, refused = StoreDirectory(location), {}, {}
    for image in images.to_pylist():
        try:
            vectors[image["content_hash"]] = describe_image(
                _network(directory, key), decode(open_path(image["path"]).read_bytes()).rgb
            )
        except (ImageError, FileNotFoundError) as error:
            refused[image["path"]] = str(error)
    models.keep_vectors(directory, key, vectors)
    return refused
