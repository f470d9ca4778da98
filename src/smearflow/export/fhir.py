"""A FHIR R4 bundle for each sample: a DiagnosticReport with its Observations."""

import json
import math
import re
import uuid
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pandas as pd

from smearflow.export import loinc
from smearflow.export.folder import ExportFolder
from smearflow.export.selection import Selection
from smearflow.report import differential, scores
from smearflow.report.differential import Figure
from smearflow.report.summary import Summary
from smearflow.report.wording import LIMITS, span, words

type Json = dict[str, Any]
type Sample = dict[Any, Any]

_HL7 = "http://terminology.hl7.org/CodeSystem"
_UCUM = "http://unitsofmeasure.org"
_PERCENT, _GIGA_PER_LITRE, _PER_100_WHITE, _CELLS, _RATIO = "%", "10*9/L", "/100{WBCs}", "{cells}", "1"
_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "smearflow")


def _concept(text: str, system: str = "", code: str | None = None) -> Json:
    """Without a code it is text alone."""
    return {"coding": [{"system": system, "code": code}], "text": text} if code else {"text": text}


def _quantity(value: float, unit: str) -> Json:
    return {"value": round(value, 2), "unit": unit, "system": _UCUM, "code": unit}


def _measured(text: str, code: str | None, value: float, unit: str) -> Json:
    return {"code": _concept(text, loinc.SYSTEM, code), "valueQuantity": _quantity(value, unit)}


def _figure(text: str, code: str | None, figure: Figure, unit: str) -> Json:
    found = _measured(text, code, figure.value, unit)
    found["note"] = [{"text": f"95% interval: {span(figure.low, figure.high, 2)}"}]
    if figure.reference:
        found["referenceRange"] = [
            {"low": _quantity(figure.reference[0], unit), "high": _quantity(figure.reference[1], unit)}
        ]
    if figure.flag:
        meaning = "High" if figure.flag == differential.HIGH else "Low"
        found["interpretation"] = [_concept(meaning, f"{_HL7}/v3-ObservationInterpretation", figure.flag)]
    return found


def _findings(sample: Sample, summary: Summary) -> list[Json]:
    """Each Observation's code and value. A figure that the sample does not have gives none."""
    found = [
        {"code": _concept("Leukaemia screen"), "valueCodeableConcept": _concept(summary.verdict)},
        _measured("White cells counted", None, sample["n_counted"], _CELLS),
    ]
    if sample["n_counted"]:
        for line in summary.differential:
            name = words(line.group).capitalize()
            found.append(_figure(f"{name}, share of white cells", loinc.SHARE.get(line.group), line.percent, _PERCENT))
            if line.absolute:
                code = loinc.CONCENTRATION.get(line.group)
                found.append(_figure(f"{name}, absolute count", code, line.absolute, _GIGA_PER_LITRE))
        for group, unit in (("erythroblast", _PER_100_WHITE), ("smudge", _PERCENT)):
            text = f"{words(group).capitalize()}s per 100 white cells"
            found.append(_measured(text, loinc.SHARE[group], sample[f"{group}_per_100"], unit))
    for name, cells in differential.own_classes(sample).items():
        found.append(_measured(f"{name} (the laboratory's own class)", None, cells, _CELLS))
    if not math.isnan(sample["apl_score"]):
        score = _measured("APL score", None, sample["apl_score"], _RATIO)
        found.append(score | {"note": [{"text": scores.apl_text(sample["apl_score"])}]})
    found.append({"code": _concept("Red cell and platelet findings"), "valueString": summary.red_findings})
    return found


def _conclusion(summary: Summary) -> str:
    parts = [f"{summary.verdict}. {summary.reasons}", *(f"Warning: {line}" for line in summary.warnings)]
    if summary.comment:
        parts.append(f"Reviewer's comment: {summary.comment}")
    parts += [f"{column}: {text}" for column, text in summary.sheet.items() if column not in ("patient", "date")]
    text = "\n".join([*parts, summary.sign_off, summary.ranges, LIMITS])
    return "".join(letter for letter in text if letter >= " " or letter in "\t\n")  # FHIR allows no other controls


def _instant(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def bundle(sample: Sample, summary: Summary, store_key: str) -> Json:
    """Make one sample's bundle.

    Parameters
    ----------
    sample : dict
        Its row of `samples()`, or an anonymous one.
    summary : Summary
    store_key : str
        Sets this store's resource ids apart from another's. They stay the same from one export to the next.

    Returns
    -------
    dict
        A `collection` whose first entry is the DiagnosticReport. Everything in it is `final` while the result is the
        signed one, and `preliminary` otherwise.
    """
    entries: list[Json] = []

    def add(kind: str, key: str, fields: Json) -> Json:
        own_id = str(uuid.uuid5(_NAMESPACE, json.dumps([store_key, kind, key])))
        entries.append({"fullUrl": f"urn:uuid:{own_id}", "resource": {"resourceType": kind, "id": own_id} | fields})
        return {"reference": f"urn:uuid:{own_id}"}

    sample_id, about = sample["sample_id"], {}
    if patient := summary.sheet.get("patient"):
        about["subject"] = add("Patient", sample["patient"], {"identifier": [{"value": sample["patient"]}]})
        about["subject"]["display"] = patient
    specimen = add(
        "Specimen", sample_id, about | {"identifier": [{"value": summary.name}], "type": _concept("Blood smear")}
    )
    versions = {"smearflow": version("smearflow"), "model": f"{sample['model']} {sample['model_version']}".strip()}
    software = {
        "deviceName": [{"name": "smearflow", "type": "model-name"}],
        "version": [{"type": _concept(name), "value": value} for name, value in versions.items() if value],
    }
    device = add("Device", json.dumps(versions), software)

    shared: Json = {"status": "final" if summary.is_signed else "preliminary"} | about
    if re.fullmatch(r"\d{4}-\d\d-\d\d", summary.sheet.get("date", "")):
        shared["effectiveDateTime"] = summary.sheet["date"]
    issued = sample["signed_at"] if summary.is_signed else sample["analysed_at"]
    if pd.notna(issued):
        shared["issued"] = _instant(issued)
    of_observation: Json = {"category": [_concept("Laboratory", f"{_HL7}/observation-category", "laboratory")]}
    of_observation |= shared | {"specimen": specimen, "device": device}
    results = [
        add("Observation", f"{sample_id} {finding['code']['text']}", finding | of_observation)
        for finding in _findings(sample, summary)
    ]

    report = shared | {
        "identifier": [{"value": summary.name}],
        "category": [_concept("Hematology", f"{_HL7}/v2-0074", "HM")],
        "code": _concept("White cell differential count from a blood smear", loinc.SYSTEM, loinc.PANEL),
        "specimen": [specimen],
        "result": results,
        "conclusion": _conclusion(summary),
        "conclusionCode": [_concept(summary.verdict)],
    }
    if summary.laboratory:
        report["performer"] = [{"display": summary.laboratory}]
    if summary.is_signed and "signed_by" in sample:
        report["resultsInterpreter"] = [{"display": sample["signed_by"]}]
    add("DiagnosticReport", sample_id, report)
    return {
        "resourceType": "Bundle",
        "type": "collection",
        "timestamp": _instant(datetime.now(UTC)),
        "entry": [entries[-1], *entries[:-1]],
    }


def write(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write `SAMPLE.json` for each sample. Nothing can fail on its own, so the list returned is empty.

    Parameters
    ----------
    selection : Selection
        The samples to write, and whether anonymously.
    folder : ExportFolder
        Where the files go.

    Returns
    -------
    list of str
    """
    store_key = selection.store.directory.secret("FHIR ids")
    for snapshot, samples, _ in selection.portions():
        for sample_id, sample, summary in selection.summaries(snapshot, samples):
            owner = selection.id_of(sample_id)
            [path] = folder.claim([f"{folder.stem_for(summary.name, owner)}.json"], owner)
            text = json.dumps(bundle(sample, summary, store_key), indent=1, ensure_ascii=False, allow_nan=False)
            path.write_text(text, encoding="utf-8")
    return []
