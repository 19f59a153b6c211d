"""`crack-tf compare`."""

from argparse import Namespace

from crack_tf import compare


def run(arguments: Namespace) -> int:
    compare(arguments.before, arguments.after, arguments.out, language=arguments.language)
    return 0
