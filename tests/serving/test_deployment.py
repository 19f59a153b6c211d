import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import pytest
import yaml
from drawing import create_cracked_image, save_image
from servers import find_free_ports, start_mock_grpc_server, start_mock_server

from crack_tf.inference.served_model import decode_gray_png
from crack_tf.serving import Client
from crack_tf.serving.deployment import (
    format_client_command,
    format_serve_command,
    get_model_url,
    write_compose_file,
)
from crack_tf_launcher import main

MANUAL = Path(__file__).parents[2] / "docs/serving.md"


def requires_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not on the PATH")


def read_example(heading, language):
    section = MANUAL.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1]
    return section.split(f"```{language}\n")[1].split("```")[0]


def test_export_command_verifies_in_new_process_and_prints_commands(
    darkness_model, capsys, tmp_path
):
    base = tmp_path / "桥 it's; $(touch x), a"

    assert main(["export", str(darkness_model), "--out", str(base)]) == 0

    output = capsys.readouterr().out
    assert format_serve_command(base / "compose.yaml") in output
    assert "--model http://127.0.0.1:8501/v1/models/it_s_touch_x_a " in output
    assert sorted(path.name for path in base.iterdir()) == ["1", "compose.yaml"]


def test_serve_command_quotes_path_for_posix_shell(tmp_path):
    path = tmp_path / '桥 it\'s; $(touch x), "a:b"' / "compose.yaml"

    arguments = shlex.split(format_serve_command(path, windows=False))

    assert arguments == ["docker", "compose", "-f", str(path), "up", "--wait"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"C:\Li's models\a&b\compose.yaml", r'''"C:\Li's models\a&b\compose.yaml"'''),
        (r"C:\Li's $5\compose.yaml", r"'C:\Li''s $5\compose.yaml'"),
    ],
)
def test_serve_command_quotes_path_for_windows(path, expected):
    windows_path = SimpleNamespace(absolute=lambda: PureWindowsPath(path))

    command = format_serve_command(windows_path, windows=True)

    assert command == f"docker compose -f {expected} up --wait"


@pytest.mark.parametrize("task", ["segmenter", "detector", "classifier"])
def test_printed_client_command_runs(task, get_export, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(save_image(tmp_path / "photo.jpg", create_cracked_image()[0]).parent)

    with start_mock_server(get_export(task)[1].parent) as url:
        program, *arguments = shlex.split(format_client_command(url, task))
        if program == "python":
            exec(arguments[1])
            assert "'label': 'crack'" in capsys.readouterr().out
        else:
            assert main(arguments) == 0
            assert Path(arguments[-1]).exists()


def test_write_compose_file_keeps_existing_file(tmp_path):
    (tmp_path / "compose.yaml").write_text("edited")

    assert write_compose_file(tmp_path).read_text() == "edited"


@requires_program("docker-compose")
def test_compose_parser_accepts_compose_file(tmp_path):
    base = tmp_path / "My $cracks, 1"
    base.mkdir()
    command = ["docker-compose", "-f", write_compose_file(base), "config", "--format", "json"]

    service = json.loads(subprocess.check_output(command))["services"]["serving"]

    (volume,) = service["volumes"]
    assert volume["source"].replace("$$", "$") == str(base)
    assert volume["target"] == f"/models/{service['environment']['MODEL_NAME']}"
    assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
    config_paths = {flag.split("=")[1] for flag in service["command"] if "_file=" in flag}
    assert config_paths == {config["target"] for config in service["configs"]}


@pytest.mark.skipif(sys.platform != "linux", reason="The container runs Linux")
@pytest.mark.parametrize(("state", "is_healthy"), [("AVAILABLE", True), ("LOADING", False)])
def test_health_check_passes_only_when_model_is_available(state, is_healthy, tmp_path):
    (tmp_path / "1").mkdir()
    compose = yaml.safe_load(write_compose_file(tmp_path).read_text())
    _, *command, script = compose["services"]["serving"]["healthcheck"]["test"]

    with start_mock_server(tmp_path, state) as url:
        process = subprocess.run([*command, script.replace("/8501", f"/{urlsplit(url).port}")])

    assert (process.returncode == 0) == is_healthy


@pytest.mark.skipif(not os.getenv("CRACK_TF_DOCKER"), reason="CRACK_TF_DOCKER is not set")
def test_compose_file_serves_model_in_docker(get_export, tmp_path, monkeypatch):
    base = shutil.copytree(get_export("segmenter")[1].parent, tmp_path / "smoke_test")
    grpc_port, rest_port = find_free_ports()
    monkeypatch.setenv("GRPC_PORT", str(grpc_port))
    monkeypatch.setenv("REST_PORT", str(rest_port))
    compose = ["docker", "compose", "-f", write_compose_file(base)]
    image, mask = create_cracked_image()
    client = Client(get_model_url(base, rest_port))

    try:
        subprocess.run([*compose, "up", "--wait"], check=True)
        served_mask = decode_gray_png(client.predict(image)["mask_png_bytes"])
        with urlopen(f"http://127.0.0.1:{rest_port}/metrics") as response:
            metrics = response.read().decode()
    finally:
        subprocess.run([*compose, "down"], check=True)

    assert np.array_equal(served_mask, 255 * mask)
    assert "tensorflow:serving:request_count" in metrics


@pytest.mark.parametrize(
    ("language", "shell"),
    [
        pytest.param("sh", ["sh", "-c"], marks=requires_program("curl")),
        pytest.param("powershell", ["pwsh", "-NoProfile", "-c"], marks=requires_program("pwsh")),
    ],
)
def test_documented_rest_request_returns_mask(language, shell, start_server, get_export, tmp_path):
    image, mask = create_cracked_image((1200, 1600))  # Larger than the limit of a command line.
    save_image(tmp_path / "photo.jpg", image, quality=95)

    with start_server(get_export("segmenter")[1].parent) as url:
        script = re.sub(r"http://\S+/cracks", url, read_example("REST", language))
        response = subprocess.check_output([*shell, script], cwd=tmp_path)

    (prediction,) = json.loads(response)["predictions"]
    png = base64.b64decode(prediction["mask_png_bytes"]["b64"])
    assert np.array_equal(decode_gray_png(png), 255 * mask)


def test_documented_grpc_request_returns_mask(get_export, tmp_path, monkeypatch):
    image, mask = create_cracked_image()
    monkeypatch.chdir(save_image(tmp_path / "photo.jpg", image).parent)
    namespace = {}

    with start_mock_grpc_server(get_export("segmenter")[1]) as port:
        exec(read_example("gRPC", "python").replace("8500", str(port)), namespace)

    assert np.array_equal(namespace["mask"][..., 0], 255 * mask)
