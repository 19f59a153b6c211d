"""Arguments of `check-data`, and the label options that it shares with `train` and `evaluate`."""

import argparse

from crack_tf_launcher.subcommands import Subcommands, add_command

# The keys of `crack_tf.data.formats.labels.LABEL_FORMATS`, whose import would load TensorFlow.
LABEL_FORMATS = [
    "masks",
    "yolo",
    "yolo-obb",
    "coco",
    "voc",
    "labelme",
    "cvat",
    "dacl10k",
    "gyu-det",
]


def add_commands(commands: Subcommands) -> None:
    parser = add_command(
        commands, "check-data", "count a dataset's labels and list what training would reject"
    )
    parser.add_argument("data", metavar="DIR", help="a dataset, its YAML file, or one split")
    parser.add_argument("--out", metavar="FILE.png", help="draw the labels on a contact sheet")
    parser.add_argument(
        "--task",
        choices=("segmenter", "detector", "classifier"),
        help="check for this task only; default: each task that the labels are suited to",
    )
    add_label_options(parser)


def add_label_options(parser: argparse.ArgumentParser) -> None:
    """Adds `crack_value` and `label_format` to a command that reads labels."""
    parser.add_argument(
        "--crack-value",
        type=parse_crack_value,
        action="extend",
        metavar="V",
        help="the cracks' gray level, palette index, R,G,B color, class id or class name; "
        "repeat the option for several, or give `all`",
    )
    parser.add_argument(
        "--format",
        dest="label_format",
        choices=LABEL_FORMATS,
        help="the label format; default: inferred from the files",
    )


def parse_crack_value(text: str) -> list[int | tuple[int, ...] | str]:
    """Parses comma-separated integers, of which three form a tuple, or else one class name."""
    try:
        numbers = tuple(map(int, text.split(",")))
    except ValueError:
        return [text]
    return [numbers] if len(numbers) == 3 else list(numbers)
