"""Running a script as a user would, in a Python of its own."""

import os
import subprocess
import sys
import textwrap


def run_in_subprocess(script, folder, **environment):
    imports = "import crack_tf, keras, numpy as np\n"
    done = subprocess.run(
        [sys.executable, "-c", imports + textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
