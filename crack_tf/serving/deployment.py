"""The Compose file that serves an export, and the shell commands that start and call it."""

import os
import re
import shlex
from contextlib import suppress
from importlib import resources
from pathlib import Path

COMPOSE_FILE = "compose.yaml"
REST_PORT = 8501


def get_model_name(base: Path) -> str:
    """Returns the name of `base`, reduced to characters that are safe in a URL and in a shell."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", base.resolve().name).strip("_-") or "model"


def get_model_url(base: Path, port: int = REST_PORT) -> str:
    """Returns the URL at which the Compose file serves the versions in `base`."""
    return f"http://127.0.0.1:{port}/v1/models/{get_model_name(base)}"


def write_compose_file(base: Path) -> Path:
    """Writes `COMPOSE_FILE` into `base` unless it exists, and returns its path."""
    name = get_model_name(base)
    template = resources.files("crack_tf.serving").joinpath(COMPOSE_FILE).read_text("utf-8")
    content = template.replace("@MODEL_NAME@", name)
    content = content.replace("@PROJECT_NAME@", f"crack-tf-{name.lower()}")
    path = base / COMPOSE_FILE
    with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        file.write(content)
    return path


def format_serve_command(compose_path: Path, windows: bool = os.name == "nt") -> str:
    """Returns the command that starts the server and waits until it is healthy."""
    path = str(compose_path.absolute())
    quoted_path = _quote_for_windows(path) if windows else shlex.quote(path)
    return f"docker compose -f {quoted_path} up --wait"


def format_client_command(url: str, task: str) -> str:
    """Returns a command that sends `photo.jpg` to `url`, in a syntax common to all shells."""
    if task == "segmenter":
        return f"crack-tf inspect photo.jpg --model {url} --out survey"
    if task == "detector":
        return f"crack-tf detect photo.jpg --model {url} --out boxes.csv"
    script = f"import crack_tf; print(crack_tf.serving.Client('{url}').predict('photo.jpg'))"
    return f'python -c "{script}"'


def _quote_for_windows(path: str) -> str:
    """Quotes for both cmd and PowerShell, or for PowerShell alone if either would expand `path`."""
    if not re.search("[$`%“”„]", path):
        return f'"{path}"'
    # PowerShell treats typographic quotes as quotes, and escapes each by doubling it.
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", path) + "'"
