"""Arguments of `crack-tf compare`."""

from crack_tf_launcher.subcommands import Subcommands, add_command


def add_commands(commands: Subcommands) -> None:
    compare = add_command(
        commands, "compare", "find which cracks are new, longer or wider than in an earlier survey"
    )
    compare.add_argument(
        "before", metavar="BEFORE_DIR", help="the --out directory of the earlier `inspect`"
    )
    compare.add_argument(
        "after", metavar="AFTER_DIR", help="the --out directory of the later `inspect`"
    )
    compare.add_argument(
        "--out", metavar="DIR", required=True, help="the directory for changes.csv and changes.html"
    )
    compare.add_argument(
        "--language", choices=["en", "zh"], help="of the page (default: the later survey's)"
    )
