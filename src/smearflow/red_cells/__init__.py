"""Red cells and platelets, read from the segmentation network's maps."""

SHAPES = (
    "normal",
    "macrocyte",
    "microcyte",
    "spherocyte",
    "target_cell",
    "stomatocyte",
    "ovalocyte",
    "teardrop",
    "burr_cell",
    "schistocyte",
    "hypochromic",
    "elliptocyte",
)
BY_SIZE = ("macrocyte", "microcyte")
