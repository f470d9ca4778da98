"""The cell types, and how they join into groups."""

LABELS = (
    "band_neutrophil",
    "segmented_neutrophil",
    "eosinophil",
    "basophil",
    "lymphocyte",
    "reactive_lymphocyte",
    "monocyte",
    "promyelocyte",
    "myelocyte",
    "metamyelocyte",
    "blast",
    "erythroblast",
    "platelet",
    "smudge",
)
COARSE = {
    "neutrophil": ("band_neutrophil", "segmented_neutrophil"),
    "immature_granulocyte": ("promyelocyte", "myelocyte", "metamyelocyte"),
}
GROUP_OF = {label: label for label in LABELS} | {label: group for group, labels in COARSE.items() for label in labels}
GROUPS = tuple(dict.fromkeys(GROUP_OF.values()))
NOT_WHITE = ("erythroblast", "smudge", "platelet")


def members(label: str) -> tuple[str, ...]:
    """The types that a label allows: itself, or all of a coarse label's."""
    return COARSE.get(label, (label,))
