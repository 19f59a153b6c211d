"""Arguments of `crack-tf review`."""

from crack_tf_launcher.report import add_report_options
from crack_tf_launcher.subcommands import Subcommands, add_command


def add_commands(commands: Subcommands) -> None:
    review = add_command(commands, "review", "correct a survey's findings in the browser")
    review.add_argument("directory", metavar="DIR", help="the --out directory of `inspect`")
    review.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default any free one")
    review.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
    add_report_options(review)
