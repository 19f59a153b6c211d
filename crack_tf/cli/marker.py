"""`crack-tf marker`."""

from argparse import Namespace

from crack_tf.measurement.marker import write_marker


def run(arguments: Namespace) -> int:
    write_marker(arguments.out, arguments.size_mm)
    print(f"Print {arguments.out} at 100%, then inspect with --marker-mm {arguments.size_mm:g}.")
    return 0
