"""Arguments of `export`."""

from crack_tf_launcher.subcommands import Subcommands, add_command


def add_commands(commands: Subcommands) -> None:
    export = add_command(commands, "export", "write a model for TF Serving, ONNX Runtime or LiteRT")
    export.add_argument("model", metavar="MODEL", help="a shipped model or a .keras file")
    export.add_argument(
        "--out", required=True, metavar="BASE", help="the directory of its versions"
    )
    export.add_argument("--format", choices=("savedmodel", "onnx", "tflite"), default="savedmodel")
