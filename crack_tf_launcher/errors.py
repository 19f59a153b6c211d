"""Maps an exception to a message and an exit status."""

import argparse
import dis
import sys
import traceback

EXIT_USAGE_ERROR = 2
EXIT_RUNTIME_ERROR = 3

_PATH_ERRORS = (
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def is_usage_error(error: Exception) -> bool:
    """Returns whether `error` reports a bad argument, path or input file.

    crack_tf validates input with `raise ValueError`, and reports a missing extra with
    `raise ImportError`. The same exceptions from a library or an operator indicate a bug.
    """
    if isinstance(error, _PATH_ERRORS):
        return True
    if not isinstance(error, ValueError | ImportError):
        return False
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if entry is None:
        return False
    package = entry.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    instruction = dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]]
    return package == "crack_tf" and instruction == "RAISE_VARARGS"


def report_error(error: Exception, arguments: argparse.Namespace) -> int:
    """Prints `error` and returns the exit status. A bug always prints its traceback."""
    is_usage = is_usage_error(error)
    is_expected = is_usage or isinstance(error, OSError)
    lines = traceback.format_exception(error) if arguments.traceback or not is_expected else []
    message = "".join(lines) + f"crack-tf {arguments.command}: {error}"
    # The module is absent only if importing crack_tf failed, before any file name was read.
    if filesystem := sys.modules.get("crack_tf.filesystem"):
        message = filesystem.escape_control_characters(message)
    print(message, file=sys.stderr)
    return EXIT_USAGE_ERROR if is_usage else EXIT_RUNTIME_ERROR
