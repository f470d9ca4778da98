"""LOINC codes of the differential count.

They are the codes that name no method, since a count made by software and reviewed by a person is neither "automated"
nor "manual". LOINC is copyright Regenstrief Institute, Inc. and the LOINC Committee, and is available at no cost
under the licence at http://loinc.org/license.
"""

SYSTEM = "http://loinc.org"
PANEL = "69738-3"  # Differential panel, method unspecified - Blood
SHARE = {  # of 100 leukocytes in blood
    "neutrophil": "26511-6",
    "band_neutrophil": "26508-2",
    "lymphocyte": "26478-8",
    "reactive_lymphocyte": "13046-8",  # LOINC's "variant lymphocytes"
    "monocyte": "26485-3",
    "eosinophil": "26450-7",
    "basophil": "30180-4",
    "immature_granulocyte": "38518-7",
    "promyelocyte": "26524-9",
    "blast": "26446-5",
    "erythroblast": "19048-8",  # "nucleated erythrocytes"
    "smudge": "34992-8",
}
CONCENTRATION = {  # number per volume of blood
    "neutrophil": "26499-4",
    "band_neutrophil": "26507-4",
    "lymphocyte": "26474-7",
    "reactive_lymphocyte": "26477-0",
    "monocyte": "26484-6",
    "eosinophil": "26449-9",
    "basophil": "26444-0",
    "immature_granulocyte": "51584-1",
    "promyelocyte": "26523-1",
    "blast": "30376-8",
}
