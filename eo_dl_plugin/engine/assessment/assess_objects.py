"""The ``assessobjects`` tool, and its report."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from ...tools import AssessObjects
from ..answers.features import centres, pick, write_table
from ..answers.legend import one_sided
from ..classes import MapClass
from ..job import Job
from ..vectors.layer import Layer
from ..vectors.style import Style
from ..vectors.writer import write_layer
from .confusion import mean, ratio
from .matching import COCO_OVERLAPS, COCO_RECALLS, VOC_RECALLS
from .object_scores import ObjectComparison, Outcome
from .plots import MOST_LINES, line_chart
from .report import Report, number, percent
from .scores import training_warning

_COLORS = {"hit": "#1a9850", "miss": "#f5a623", "false alarm": "#d7191c"}


def assess_objects(tool: AssessObjects, job: Job) -> dict[str, Any]:
    report = Report("Object accuracy", job, tool.input, tool.reference)
    job.progress("Scoring", 0)
    both = ObjectComparison(tool, job, report)
    outcome = both.match(both.least)
    # Scores kept as 32-bit floats must not fall just under the threshold that they print as.
    confident = both.scores >= (-np.inf if tool.confidence is None else tool.confidence - 1e-7)
    shown = outcome.counted & confident
    hit = shown & (outcome.partner >= 0)
    missed = both.true.inside.copy()
    missed[outcome.partner[hit]] = False
    found_codes, true_codes = both.found.codes[outcome.counted], both.true.codes[both.true.inside]
    _warn(both, found_codes, true_codes, tool, report)

    codes = both.legend.in_order(np.r_[found_codes, true_codes])
    groups = both.found.codes[hit], both.true.codes[missed], both.found.codes[shown & ~hit]
    counts = np.array([np.bincount(group, minlength=256)[codes] for group in groups])
    table = {"class": both.legend.texts(codes), **_rates(*counts)}
    table |= _average_precisions(both, codes, job)
    best = [both.curve(outcome, code).best()[0] if both.ranked else np.nan for code in codes]
    table["best_conf"] = np.array(best, float)

    results = {name.upper(): value for name, value in _rates(*counts.sum(1)).items()}
    results["FALSE_ALARMS"] = results.pop("ALARMS")
    results |= {name.upper(): mean(table[name]) for name in ("ap50", "ap", "ap75", "ap_voc")}
    confidence, f1 = both.curve(outcome).best() if both.ranked else (np.nan, np.nan)
    results |= {"BEST_CONFIDENCE": confidence, "BEST_F1": f1, "TRAINING_SHARE": both.training_share}
    write_table(job, tool.output_table, table)
    if tool.output:
        style = Style([MapClass(0, *item) for item in _COLORS.items()], "outcome", fill=0.25)
        write_layer(job, tool.output, _outcome_layer(both, outcome, shown, missed), style)
    if tool.output_report:
        _report_figures(report, tool, both, results, table)
        _report_curves(report, both, outcome, codes)
        report.save(tool.output_report)
    return results


def _rates(hits: Any, misses: Any, alarms: Any) -> dict[str, Any]:
    return {
        "hits": hits,
        "misses": misses,
        "alarms": alarms,
        "precision": ratio(hits, hits + alarms)[()],
        "recall": ratio(hits, hits + misses)[()],
        "f1": ratio(2 * hits, 2 * hits + misses + alarms)[()],
    }


def _average_precisions(both: ObjectComparison, codes: list[int], job: Job) -> dict[str, Any]:
    """By class, with NaN for one that the reference lacks. Points have no overlap to vary."""
    known = np.isin(codes, both.true.codes[both.true.inside])

    def by_class(outcome: Outcome, recalls: np.ndarray) -> np.ndarray:
        values = [both.curve(outcome, code).interpolated(recalls).mean() for code in codes]
        return np.where(known, values, np.nan)

    overlaps = [both.least] if both.by_points else COCO_OVERLAPS
    coco = np.full((len(COCO_OVERLAPS), len(codes)), np.nan)
    for row, least in enumerate(job.track("Scoring", overlaps, len(overlaps))):
        coco[row] = by_class(both.match(least), COCO_RECALLS)
    voc = by_class(both.match(both.least, second_choices=both.by_points), VOC_RECALLS)
    return {"ap50": coco[0], "ap": coco.mean(0), "ap75": coco[5], "ap_voc": voc}


def _warn(
    both: ObjectComparison, found: np.ndarray, true: np.ndarray, tool: AssessObjects, report: Report
) -> None:
    sentences = training_warning(both.training_share)
    sentences += one_sided(both.legend, found, true, ("the result", "the reference"))
    if not len(true):
        sentences.append("The reference has no objects there, so all that was found is false.")
    elif not len(found):
        sentences.append("No objects were found there, so every reference object is missed.")
    else:
        spread, labelled = (
            shapely.box(*shapely.total_bounds(side.geometry[side.inside]))
            for side in (both.found, both.true)
        )
        if not shapely.intersects(spread, labelled):
            sentences.append("The two layers lie in different places. Check the CRS of each.")
        elif not tool.area and len(true) > 2 and labelled.area < spread.area / 2:
            sentences.append(
                "The reference spans less than half of the ground with found objects. If the rest "
                "was never labelled, they count as false alarms: give the labelled ground as AREA."
            )
    for sentence in sentences:
        report.warn(sentence)


def _outcome_layer(
    both: ObjectComparison, outcome: Outcome, shown: np.ndarray, missed: np.ndarray
) -> Layer:
    found = np.r_[np.flatnonzero(shown), np.full(missed.sum(), -1)]
    true = np.r_[outcome.partner[shown], np.flatnonzero(missed)]
    geometry = np.concatenate([both.found.geometry[shown], both.true.geometry[missed]])
    fields = {
        "outcome": np.select([found < 0, true < 0], ["miss", "false alarm"], "hit").astype(object),
        "class": both.legend.texts(np.r_[both.found.codes[shown], both.true.codes[missed]]),
        "score": pick(both.scores, np.where(both.ranked, found, -1)),
        "offset_m" if both.by_points else "iou": np.abs(pick(outcome.fit, found)),
        "input_fid": pick(both.found.ids, found),
        "ref_fid": pick(both.true.ids, true),
    }
    return Layer(centres(geometry) if both.by_points else geometry, fields, both.crs)


def _report_figures(
    report: Report,
    tool: AssessObjects,
    both: ObjectComparison,
    results: dict[str, Any],
    table: dict[str, Any],
) -> None:
    precisions = {"AP50": "ap50", "AP50-95": "ap", "VOC AP": "ap_voc"}
    if not both.by_points:
        report.fact(
            f"A hit overlaps a reference object of its class by an IoU of {tool.iou:g} or more."
        )
    else:
        precisions = {"AP": "ap50", "VOC AP": "ap_voc"}
        near = f"within {tool.distance:g} m of" if tool.distance else "on"
        report.fact(f"A hit lies {near} a reference object of its class, and each matches once.")
    if tool.confidence is not None:
        report.fact(f"Hits and false alarms are counted from a score of {tool.confidence:g}.")
    shares = {"Precision": "precision", "Recall": "recall", "F1": "f1"} | precisions
    report.headlines({title: percent(results[name.upper()]) for title, name in shares.items()})
    report.section(
        "Classes",
        f"{results['HITS']:,} hits, {results['MISSES']:,} misses and {results['FALSE_ALARMS']:,} "
        "false alarms. Above, precision, recall and F1 pool all objects, and average precision "
        "(AP) is the mean over the reference's classes.",
    )
    counts = {"Hits": "hits", "Misses": "misses", "False alarms": "alarms"}
    report.table(
        {"Class": table["class"]}
        | {title: map(number, table[name]) for title, name in counts.items()}
        | {title: map(percent, table[name]) for title, name in shares.items()}
        | {"Best confidence": [number(value, 3) for value in table["best_conf"]]}
    )


def _report_curves(
    report: Report, both: ObjectComparison, outcome: Outcome, codes: list[int]
) -> None:
    steps = both.curve(outcome).steps()
    confidence, f1 = steps.best()
    if not both.ranked or np.isnan(f1):
        return
    sizes = np.bincount(both.true.codes[both.true.inside], minlength=256)
    commonest = sorted((code for code in codes if sizes[code]), key=lambda code: -sizes[code])
    text = f"F1 is highest, at {f1:.1%}, with a confidence of {confidence:.3f}."
    if len(commonest) > MOST_LINES:
        text += f" The curves are those of the {MOST_LINES} commonest classes."
    report.section("Confidence", text)
    by_class = {
        both.legend.text(code): (COCO_RECALLS, both.curve(outcome, code).interpolated(COCO_RECALLS))
        for code in commonest[:MOST_LINES]
    }
    rates = {"Precision": steps.precision, "Recall": steps.recall, "F1": steps.f1}
    by_score = {name: (steps.scores, values) for name, values in rates.items()}
    report.plots(
        line_chart(by_class, "Recall", "Precision"),
        line_chart(by_score, "Confidence", "All classes", mark=(confidence, f1)),
    )
