"""One module per command, whose `run(arguments)` calls the public API and returns the exit status.

The arguments are parsed in `crack_tf_launcher`.
"""

import threading

from tqdm.auto import tqdm

# tqdm's default lock is a multiprocessing semaphore, which leaks with a warning after a kill.
tqdm.set_lock(threading.RLock())
