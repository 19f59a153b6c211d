"""`crack-tf export`."""

import json
from argparse import Namespace

from crack_tf.serving.deployment import (
    format_client_command,
    format_serve_command,
    get_model_url,
    write_compose_file,
)
from crack_tf.serving.export import FORMATS, export
from crack_tf.serving.metadata import METADATA_FILE


def run(arguments: Namespace) -> int:
    version = export(arguments.model, arguments.out, arguments.format)
    if arguments.format != "savedmodel":
        print(f"Exported and verified: {version / FORMATS[arguments.format].file_name}")
        return 0
    base = version.parent
    task = json.loads((version / METADATA_FILE).read_bytes())["kind"]
    print(f"Exported and verified: {version}")
    print(f"\nServe it:\n  {format_serve_command(write_compose_file(base))}")
    print(f"\nSend it photo.jpg:\n  {format_client_command(get_model_url(base), task)}")
    return 0
