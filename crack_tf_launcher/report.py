"""Arguments of `crack-tf report`."""

import argparse
from typing import Any

from crack_tf_launcher.subcommands import Subcommands, add_command

REPORT_OPTION_NAMES = ("structure", "labelme", "language", "docx", "gps", "elements", "states")


def add_commands(commands: Subcommands) -> None:
    report = add_command(
        commands, "report", "apply the inspector's decisions and rebuild a survey's outputs"
    )
    report.add_argument("directory", metavar="DIR", help="the --out directory of `inspect`")
    report.add_argument("--decisions", metavar="FILE", help="a decisions file to merge")
    add_report_options(report)


def add_report_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options of every command that writes a report."""
    group = parser.add_argument_group("report", "The survey remembers these options.")
    group.add_argument("--structure", metavar="NAME", help="the report's title")
    group.add_argument(
        "--language", choices=["en", "zh"], help="of the page, the workbook and the document"
    )
    group.add_argument(
        "--docx", action=argparse.BooleanOptionalAction, help="write report.docx, to edit and sign"
    )
    group.add_argument(
        "--elements", metavar="FILE.csv", help="the type and limit_mm of each subdirectory"
    )
    group.add_argument(
        "--states", metavar="FILE.csv", help="condition state thresholds, in place of AASHTO's"
    )
    group.add_argument(
        "--gps", action=argparse.BooleanOptionalAction, help="keep the photos' coordinates"
    )
    group.add_argument("--labelme", action="store_true", help="also write LabelMe JSON")


def get_report_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the values of `add_report_options` as keyword arguments of `build_report`."""
    return {name: getattr(arguments, name) for name in REPORT_OPTION_NAMES}
