"""The ``assessmap`` tool, and its report."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...tools import AssessMap, InputError
from ..answers.features import POINTS, POLYGONS, are_points, is_raster, read_features, write_table
from ..answers.legend import one_sided
from ..imagery.class_raster import open_classes
from ..job import Job
from .confusion import Confusion, mean
from .pixel_scores import score_against_polygons, score_against_raster
from .plots import bar_chart
from .report import Report, number, percent
from .sample_scores import score_at_points, score_features
from .scores import MapScores, training_warning


def assess_map(tool: AssessMap, job: Job) -> dict[str, Any]:
    report = Report("Map accuracy", job, tool.input, tool.reference or tool.input)
    scores = _score(tool, job, report)
    confusion = Confusion(scores.counts if scores.areas is None else scores.areas)
    codes = np.array(scores.codes)
    present = codes[confusion.mapped > 0], codes[confusion.true > 0]
    lonely = one_sided(scores.legend, *present, ("the map", "the reference"))
    for sentence in training_warning(scores.training_share) + lonely:
        report.warn(sentence)
    if len(codes) == 1:
        report.warn(
            "Only one class is scored, so nothing can be wrong. Assess outlines of one class with "
            "assessobjects, or assess the class raster that they came from."
        )
    results = {
        "OA": confusion.overall,
        "AA": mean(confusion.producers),
        "KAPPA": confusion.kappa,
        "MIOU": mean(confusion.iou),
        "F1": mean(confusion.f1),
        "BOUNDARY_F1": None if scores.boundary_f1 is None else mean(scores.boundary_f1),
        "TOP_K": scores.top_k[-1] if scores.top_k else None,
        "OA_MARGIN": scores.margins.overall if scores.margins else None,
        "COUNT": int(scores.counts.sum()),
        "TRAINING_SHARE": scores.training_share,
    }
    table = _class_table(scores, confusion)
    if scores.margins:
        for name, area, margin in zip(
            table["class"], table["area_m2"], scores.margins.area, strict=True
        ):
            job.log(f"{name}: {number(area)} ± {number(margin)} m²")
    write_table(job, tool.output_table, table)
    if tool.output_report:
        _fill_report(report, scores, results, table)
        report.save(tool.output_report)
    return results


def _score(tool: AssessMap, job: Job, report: Report) -> MapScores:
    reference: Any = (
        None if tool.reference == tool.input and not is_raster(tool.input) else tool.reference
    )
    raster = open_classes(tool.input, job) if is_raster(tool.input) else None
    if reference is not None and not is_raster(reference):
        layer = read_features(reference, "REFERENCE", job, (POLYGONS, POINTS))
        if not len(layer):
            raise InputError("REFERENCE is empty. Give a layer with labelled features in it.")
        if raster is None:
            return score_features(tool, layer, job, report)
        score = score_at_points if are_points(layer.geometry) else score_against_polygons
        return score(tool, raster, layer, job, report)
    if raster is None:
        return score_features(tool, reference, job, report)
    if reference is None:
        raise InputError("REFERENCE is missing. Give a class raster, polygons or points.")
    return score_against_raster(tool, raster, job, report)


def _class_table(scores: MapScores, confusion: Confusion) -> dict[str, np.ndarray]:
    table = {
        "class": scores.legend.texts(scores.codes),
        "mapped": scores.counts.sum(1),
        "reference": scores.counts.sum(0),
        "users": confusion.users,
        "producers": confusion.producers,
        "f1": confusion.f1,
        "iou": confusion.iou,
    }
    if scores.boundary_f1 is not None:
        table["bound_f1"] = scores.boundary_f1
    if scores.margins:
        table |= {
            "users_ci": scores.margins.users,
            "prod_ci": scores.margins.producers,
            "mapped_m2": confusion.mapped,
            "area_m2": confusion.true,
            "area_ci": scores.margins.area,
        }
    return table


def _fill_report(
    report: Report, scores: MapScores, results: dict[str, Any], table: dict[str, Any]
) -> None:
    names, unit = list(table["class"]), scores.unit
    report.fact(f"{results['COUNT']:,} {unit} are scored.")
    headlines = {
        "Overall accuracy": percent(results["OA"], results["OA_MARGIN"]),
        "Average accuracy": percent(results["AA"]),
        "Mean F1": percent(results["F1"]),
        "Mean IoU": percent(results["MIOU"]),
        "Kappa": number(results["KAPPA"], 3),
    }
    if scores.boundary_f1 is not None:
        headlines["Boundary F1"] = percent(results["BOUNDARY_F1"])
    for rank, share in enumerate(scores.top_k[1:], 2):
        headlines[f"Top-{rank} accuracy"] = percent(share)
    report.headlines(headlines)
    if scores.margins:
        _report_areas(report, names, table)

    report.section(
        "Classes",
        "User's accuracy is the share of what is mapped as a class that truly is that class. "
        "Producer's accuracy is the share of the true class that the map found.",
    )
    no_margins = [None] * len(names)
    columns = {
        "Class": names,
        f"Mapped {unit}": map(number, table["mapped"]),
        f"Reference {unit}": map(number, table["reference"]),
        "User's": map(percent, table["users"], table.get("users_ci", no_margins)),
        "Producer's": map(percent, table["producers"], table.get("prod_ci", no_margins)),
        "F1": map(percent, table["f1"]),
        "IoU": map(percent, table["iou"]),
    }
    if "bound_f1" in table:
        columns["Boundary F1"] = map(percent, table["bound_f1"])
    report.table(columns)
    bars = {
        "User's accuracy": table["users"] * 100,
        "Producer's accuracy": table["producers"] * 100,
    }
    report.plots(bar_chart(names, bars, "%", top=100))

    report.section(
        "Confusion matrix",
        f"In {unit}, with the map's classes down and the reference's across. The shade shows each "
        "cell's share of its column.",
    )
    report.matrix(names, scores.counts, number)
    if scores.areas is not None:
        report.section("Confusion matrix by area", "The estimated share of all the ground.")
        report.matrix(names, scores.areas / scores.areas.sum(), lambda share: f"{share:.2%}")


def _report_areas(report: Report, names: list[str], table: dict[str, Any]) -> None:
    size, unit = (1e4, "ha") if table["area_m2"].sum() >= 1e6 else (1, "m²")
    mapped, area, margin = (table[name] / size for name in ("mapped_m2", "area_m2", "area_ci"))
    digits = 1 if area.sum() < 1e4 else 0
    report.section(
        "Areas",
        "Counting pixels is biased by the map's errors. The estimate corrects for them, after "
        "Olofsson et al. (2014). Every ± in this report is a 95% interval.",
    )
    report.table(
        {
            "Class": names,
            f"Mapped ({unit})": [number(value, digits) for value in mapped],
            f"Estimated ({unit})": [number(value, digits) for value in area],
            f"± ({unit})": [number(value, digits) for value in margin],
        }
    )
    report.plots(bar_chart(names, {"Mapped": mapped, "Estimated": area}, unit, margins=margin))
