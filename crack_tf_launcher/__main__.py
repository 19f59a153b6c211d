"""Entry point of `python -m crack_tf_launcher`."""

import sys

from crack_tf_launcher import main

sys.exit(main())
