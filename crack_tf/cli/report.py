"""`crack-tf report`."""

from argparse import Namespace

from crack_tf.filesystem import escape_control_characters
from crack_tf.report import build_report
from crack_tf_launcher.report import get_report_options


def run(arguments: Namespace) -> int:
    """Rebuilds a survey's outputs. The exit status is 1 if any of its photos failed."""
    options = get_report_options(arguments)
    summary = build_report(arguments.directory, decisions=arguments.decisions, **options)
    print(escape_control_characters(summary.describe(arguments.directory)))
    return 1 if summary.photos["failed"] else 0
