"""`crack-tf review`."""

import gc
import signal
import sys
import time
import webbrowser
from argparse import Namespace
from contextlib import suppress

from crack_tf.review import open_review_server
from crack_tf_launcher.report import get_report_options

# An edit releases the GIL hundreds of times. With the default of 5 ms, each would wait that long
# for the thread that writes the outputs.
THREAD_SWITCH_INTERVAL_S = 0.0002


def run(arguments: Namespace) -> int:
    """Serves the editor until it is interrupted, and then finishes the outputs."""
    sys.setswitchinterval(THREAD_SWITCH_INTERVAL_S)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = get_report_options(arguments)
    print("Loading the survey…", flush=True)
    with open_review_server(arguments.directory, arguments.port, **options) as server:
        gc.freeze()  # Otherwise a full collection scans every finding, in the middle of an edit.
        with suppress(KeyboardInterrupt):
            print(f"Editor: {server.url}")
            print("Each edit is saved at once. Press Ctrl+C to finish.", flush=True)
            if arguments.browser:
                webbrowser.open(server.url)
            while True:
                time.sleep(3600)
        print("\nUpdating the outputs…", flush=True)
    print(server.session.summary.describe(arguments.directory))
    return 0
