"""The entry point and argument parser of the `crack-tf` command.

This is a separate package because importing `crack_tf` loads TensorFlow, which takes seconds, and
`--help` or a usage error should not wait for that. The commands are implemented in `crack_tf.cli`.
"""

import argparse
import importlib
import io
import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from crack_tf_launcher import compare, data, inspection, report, review, serving, training
from crack_tf_launcher.errors import report_error

EXIT_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crack-tf",
        description="Find and measure cracks in photos of concrete.",
        epilog="Exit status: 0 success, 1 some photos failed, 2 usage error, 3 runtime error.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for module in (inspection, report, review, compare, training, serving, data):
        module.add_commands(commands)
    return parser


def should_enable_onednn(arguments: argparse.Namespace) -> bool:
    """Returns whether to enable oneDNN, which TensorFlow disables on a CPU with only AVX2.

    Its kernels are up to twice as fast there, but fifty times slower at batch size 1 unless the
    network is frozen. The variable must be set before TensorFlow, and so the recipe, is loaded.
    """
    if arguments.command != "train":
        return arguments.command in ("inspect", "demo", "detect", "classify", "evaluate")
    if arguments.batch_size or not (recipe := Path(arguments.recipe)).is_file():
        return arguments.batch_size != 1
    return not re.search(rb"batch_size\s*=\s*1\b", recipe.read_bytes())


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command in `argv`, by default the process's arguments, and returns its status."""
    arguments = build_parser().parse_args(argv)
    os.environ["KERAS_BACKEND"] = "jax" if getattr(arguments, "jax", False) else "tensorflow"
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may not cover every file name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if platform.machine() in ("x86_64", "AMD64") and should_enable_onednn(arguments):
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        command = importlib.import_module(f"crack_tf.cli.{arguments.command.replace('-', '_')}")
        return command.run(arguments)
    except Exception as error:
        return report_error(error, arguments)
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the command to resume.", file=sys.stderr)
        return EXIT_INTERRUPTED
