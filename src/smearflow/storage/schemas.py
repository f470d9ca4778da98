"""The declared columns of every stored table."""

import pyarrow as pa

_TEXT = pa.large_string()  # as pandas holds it, so that a table becomes a frame with no copy
_INT, _LONG, _FLOAT, _DOUBLE, _BOOL = pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.bool_()
_FLOATS = pa.list_(_FLOAT)

PENDING, OK, REFUSED, SKIPPED, GONE = "pending", "ok", "refused", "skipped", "gone"

KEY = ["sample_id", "path", "region"]
SAMPLE = {
    "sample_origin": _TEXT,  # its folder or slide, or "named:" and what a pattern or sheet calls it
    "sample_name": _TEXT,
    "grouping": _TEXT,
    "attributes": _TEXT,  # JSON, from a sheet
    "follows": _TEXT,  # the ids, with spaces between, of earlier samples whose place it took
    "doubts": _TEXT,  # a sentence a line, which names no other sample
}
FILE = {
    "size": _LONG,
    "mtime_ns": _LONG,
    "change_mark": _TEXT,  # the inode's change time or S3's ETag, which no copier can set back
    "content_hash": _TEXT,
    "kind": _TEXT,
    "patient_key": _TEXT,  # a code for the patient that a DICOM file names
}
OPTIONS = {
    "segmenter": _TEXT,
    "features": _TEXT,
    "model": _TEXT,
    "pixel_size_option_um": _DOUBLE,
    "count": _TEXT,
    "max_cells": _INT,
}
VERSIONS = {"segmenter_version": _TEXT, "features_version": _TEXT, "model_version": _TEXT}
MADE_BY = ["segmenter", "segmenter_version", "features", "features_version", "model", "model_version"]
WINDOW = {"left": _INT, "top": _INT, "right": _INT, "bottom": _INT}
OUTLINED = {
    "width": _INT,
    "height": _INT,
    "pixel_size_um": _DOUBLE,
    "pixel_size_source": _TEXT,
    "layout": _TEXT,
    "problem": _TEXT,
    "n_cells": _INT,
    "red_tallies": _FLOATS,
    "mask_array": _TEXT,
    "mask_slot": _INT,
    "thumbprint": _TEXT,
}
BATCHES = {"outline_batch": _TEXT, "feature_batch": _TEXT, "type_batch": _TEXT}

INDEX = pa.schema(
    {"sample_id": _TEXT, "path": _TEXT, "region": _INT, "state": _TEXT, "reason": _TEXT}
    | SAMPLE
    | FILE
    | OPTIONS
    | VERSIONS
    | WINDOW
    | OUTLINED
    | BATCHES
    | {"n_white": _INT, "custom_label": _TEXT, "software_version": _TEXT, "written_ns": _LONG}
)

# Every batch table starts with these. Results hang on content, not on paths or samples, so a move costs nothing.
SOURCE = {"content_hash": _TEXT, "region": _INT}
_CELL = SOURCE | {"cell": _INT}
_POINT = {"x": _FLOAT, "y": _FLOAT}

OUTLINES = pa.schema(
    _CELL
    | dict.fromkeys(("x", "y", "crop_x", "crop_y"), _DOUBLE)
    | {"whole": _BOOL, "central": _BOOL, "outline": _FLOATS}
    | {"nucleus_outlines": pa.list_(_FLOATS), "landmarks_um": _FLOATS, "crop": pa.binary()}
)
TYPES = pa.schema(
    _CELL
    | {"label": _TEXT, "confidence": _FLOAT, "p_blast": _FLOAT, "p_promyelocyte": _FLOAT, "unfamiliar": _BOOL}
    | {"custom_label": _TEXT, "custom_confidence": _FLOAT, "probabilities": _FLOATS}
)
EMBEDDINGS = pa.schema(_CELL | {"embedding": _FLOATS, "builtin_probabilities": _FLOATS})
RED_CELLS = pa.schema(
    SOURCE
    | _POINT
    | {"label": _TEXT, "counted_as": _TEXT, "free": _BOOL}
    | dict.fromkeys(("confidence", "diameter_um", "elongation", "central_pallor"), pa.float16())
    | {"radii": pa.binary(32)}
)
RADIUS_STEP_UM = 1 / 32  # the unit of the 32 bytes of `radii`
PLATELETS = pa.schema(SOURCE | _POINT | {"diameter_um": pa.float16(), "in_clump": _BOOL})
PICTURES = pa.schema(SOURCE | {"subject": _TEXT, "jpeg": pa.binary()})
FEATURE_KEYS = pa.schema(_CELL)

# table: (the index column that names its batch, its schema)
TABLES = {
    "outlines": ("outline_batch", OUTLINES),
    "red_cells": ("outline_batch", RED_CELLS),
    "platelets": ("outline_batch", PLATELETS),
    "pictures": ("outline_batch", PICTURES),
    "features": ("feature_batch", FEATURE_KEYS),
    "types": ("type_batch", TYPES),
    "embeddings": ("type_batch", EMBEDDINGS),
}
