"""Registration of a subcommand with `argparse`."""

import argparse

type Subcommands = argparse._SubParsersAction[argparse.ArgumentParser]


def add_command(commands: Subcommands, name: str, summary: str) -> argparse.ArgumentParser:
    """Adds the parser of the subcommand `name`, which `crack_tf.cli.NAME.run` implements."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description)
    parser.add_argument("--traceback", action="store_true", help="print an error's traceback")
    return parser
