"""Arguments of `inspect`, `classify`, `detect`, `marker` and `demo`."""

import argparse

from crack_tf_launcher.report import add_report_options
from crack_tf_launcher.subcommands import Subcommands, add_command

MODEL_HELP = "a shipped model, a .keras file or a TF Serving URL"


def add_commands(commands: Subcommands) -> None:
    _add_inspect(commands)

    classify = add_command(commands, "classify", "label patches or photos as crack or no crack")
    _add_inputs(classify, "FILE.csv", "the output table")
    classify.add_argument("--model", default="squeezenet", help="a shipped model or a .keras file")
    classify.add_argument(
        "--maps",
        choices=("large", "all", "none"),
        default="large",
        help="which heat maps to save in FILE_maps; default: those of large photos",
    )

    detect = add_command(commands, "detect", "detect defects in photos, as labeled boxes")
    _add_inputs(detect, "FILE.csv", "the output table")
    detect.add_argument("--model", default="yolov3", help=MODEL_HELP)
    _add_tile_option(detect)

    marker = add_command(commands, "marker", "write a scale marker to print")
    marker.add_argument("--out", default="marker.pdf", metavar="FILE", help="default: %(default)s")
    marker.add_argument("--size-mm", type=float, default=100, metavar="X", help="default: 100")

    demo = add_command(commands, "demo", "generate a scene with a known crack, and inspect it")
    demo.add_argument("--out", default="demo", metavar="DIR", help="default: %(default)s")


def _add_inspect(commands: Subcommands) -> None:
    inspect = add_command(
        commands, "inspect", "find and measure the cracks in photos, and write a report"
    )
    _add_inputs(inspect, "DIR", "the output directory")
    inspect.add_argument(
        "--no-stitch",
        dest="stitch",
        action="store_false",
        help="do not join overlapping photos; a crack then counts once in each photo",
    )
    inspect.add_argument("--prune", action="store_true", help="delete results whose photo is gone")
    inspect.add_argument(
        "--reset-settings", action="store_true", help="ignore the settings that DIR remembers"
    )
    inspect.add_argument("--cluster", metavar="local|ADDRESS", help="run on a Ray cluster")

    settings = inspect.add_argument_group("settings (remembered in DIR)")
    settings.add_argument("--model", default="auto", help=f"{MODEL_HELP}; default: fast_unet")
    settings.add_argument(
        "--detector", default="auto", help="likewise for other defects, or `none`; default: yolov3"
    )
    settings.add_argument(
        "--verifier",
        default="auto",
        help="`verifier`, a .keras file or `none`; default: `verifier` with a shipped --model",
    )
    _add_tile_option(settings)
    settings.add_argument("--limit-mm", type=float, metavar="X", help="flag cracks wider than this")

    scale = inspect.add_argument_group("scale (remembered in DIR; without one, sizes are pixels)")
    scale.add_argument("--mm-per-px", type=float, metavar="X", help="the pixel size")
    scale.add_argument("--distance-m", type=float, metavar="X", help="from camera to concrete")
    scale.add_argument("--scale-csv", metavar="FILE", help="either of those for each photo")
    scale.add_argument("--marker-mm", type=float, metavar="X", help="the printed marker's size")
    add_report_options(inspect)


def _add_inputs(parser: argparse.ArgumentParser, out_metavar: str, out_help: str) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="photos, or directories of them")
    parser.add_argument("--out", required=True, metavar=out_metavar, help=out_help)


def _add_tile_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--tile-px", type=int, metavar="N", help="also detect defects in tiles of this side"
    )
