"""`crack-tf evaluate`."""

import json
import sys
from argparse import Namespace
from typing import Any

from crack_tf.training import evaluate

SEGMENTER_TEMPLATE = """\
{photos:>5} photos   precision  recall      F1     IoU
pixels      {precision:>12.1%}{recall:>8.1%}{f1:>8.1%}{iou:>8.1%}
two-class   {two_class_precision:>12.1%}{two_class_recall:>8.1%}{two_class_f1:>8.1%}\
{two_class_iou:>8.1%}
centerline  {centreline_precision:>12.1%}{centreline_recall:>8.1%}{centreline_f1:>8.1%}
Predicted area over labeled area: {area_ratio:.2f}
False cracks per photo: {false_cracks_a_photo:.2f}
Crack-free photos flagged: {crack_free_flagged} of {crack_free_photos}"""

CLASSIFIER_TEMPLATE = """\
{patches} patches (split: {split})
Accuracy {accuracy:.2%}, balanced {balanced_accuracy:.2%}
Crack class: precision {precision:.2%}, recall {recall:.2%}, F1 {f1:.2%}"""

DETECTOR_TEMPLATE = """\
Photos: {photos}. Defect-free photos flagged: {background_flagged} of {background_photos}"""
DETECTOR_COLUMNS = {
    "ap50": "AP50",
    "ap50_95": "AP50-95",
    "precision": "precision",
    "recall": "recall (R)",
}


def run(arguments: Namespace) -> int:
    scores = evaluate(
        arguments.model,
        arguments.data,
        split=arguments.split,
        sheet=arguments.sheet,
        tile_px=arguments.tile_px,
        raw=arguments.raw,
        verifier=arguments.verifier,
        crack_value=arguments.crack_value,
        label_format=arguments.label_format,
        progress=sys.stderr.isatty(),
    )
    if arguments.json:
        print(json.dumps(scores))
    elif "map50" in scores:
        print(_format_detector_scores(scores))
    elif "confusion_matrix" in scores:
        print(_format_classifier_scores(scores))
    else:
        print(SEGMENTER_TEMPLATE.format(**scores))
    return 0


def _format_detector_scores(scores: dict[str, Any]) -> str:
    class_scores = dict(scores["classes"])
    if class_scores:
        class_scores["all"] = scores | {"ap50": scores["map50"], "ap50_95": scores["map50_95"]}
    rows = [
        [name, *(f"{row[column]:.1%}" for column in DETECTOR_COLUMNS)]
        for name, row in class_scores.items()
    ]
    table = _format_table([["class", *DETECTOR_COLUMNS.values()], *rows])
    return f"{table}\n{DETECTOR_TEMPLATE.format(**scores)}"


def _format_classifier_scores(scores: dict[str, Any]) -> str:
    names = scores["classes"]
    rows = [[name, *row] for name, row in zip(names, scores["confusion_matrix"], strict=True)]
    table = _format_table([["label / predicted", *names], *rows])
    return f"{CLASSIFIER_TEMPLATE.format(**scores)}\n{table}"


def _format_table(rows: list[list]) -> str:
    return "\n".join(f"{name:<18}" + "".join(f"{cell:>12}" for cell in row) for name, *row in rows)
