"""The server's access checks and lifetime, over HTTP on loopback."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from report_samples import read_csv
from review_samples import PHOTO, save_review_survey

import crack_tf_launcher
from crack_tf.report import build_report
from crack_tf.review import open_review_server

REJECTION = {"revision": 0, "edit": {"action": "reject", "photo": PHOTO, "findings": ["1"]}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    (directory / "outside.txt").write_text("Not part of the survey.")
    with open_review_server(save_review_survey(directory / "survey")) as server:
        yield server


def send_request(server, path, body=None, **headers):
    """Returns the response and its body. A `path` without a leading slash follows the token."""
    url = urlsplit(server.url)
    headers = {"Origin": f"http://{url.netloc}"} | headers
    connection = HTTPConnection(url.netloc, timeout=30)
    connection.request(
        "GET" if body is None else "POST",
        path if path.startswith("/") else url.path + path,
        json.dumps(body) if isinstance(body, dict) else body,
        {name: value for name, value in headers.items() if value},
    )
    with connection.getresponse() as response:
        content = response.read()
    connection.close()
    return response, content


@pytest.mark.parametrize(
    ("path", "body", "headers", "expected_status"),
    [
        ("", None, {}, 200),
        (f"thumbnails/{PHOTO}.jpg", None, {}, 200),
        ("/", None, {}, 403),
        ("/wrong/cracks.csv", None, {}, 403),
        ("/wrong/api/edit", REJECTION, {}, 403),
        ("", None, {"Host": "other.example"}, 400),
        ("api/edit", REJECTION, {"Origin": "http://other.example"}, 403),
        ("api/edit", REJECTION, {"Origin": "null"}, 403),
        ("api/edit", REJECTION, {"Origin": None}, 403),
        ("../outside.txt", None, {}, 404),
        ("api/edit", "{", {}, 400),
        ("api/edit", {"revision": 0, "edit": {"action": "x" * 10**5}}, {}, 400),
        ("api/edit", " " * (2**20 + 1), {}, 413),
    ],
    ids=lambda value: str(value)[:24],
)
def test_request_gets_expected_status(server, path, body, headers, expected_status):
    response, content = send_request(server, path, body, **headers)

    assert response.status == expected_status
    assert expected_status == 200 or len(content) < 500
    assert server.session.revision == 0


def test_survey_files_are_sandboxed(server):
    response, _ = send_request(server, "report.html")
    assert response.headers["Content-Security-Policy"].startswith("sandbox")


def test_survey_is_locked_while_served(server):
    with pytest.raises(ValueError, match="Another run"):
        build_report(server.session.output_directory.root)


def test_outputs_are_current_on_download_and_on_exit(tmp_path):
    with open_review_server(save_review_survey(tmp_path)) as server:
        send_request(server, "api/edit", REJECTION)
        assert send_request(server, "cracks.csv")[1].count(b"\npier/") == 2
        send_request(server, "api/edit", {"revision": 0, "edit": {"action": "undo"}})

    assert len(read_csv(tmp_path / "cracks.csv")) == 3
    assert len((tmp_path / "results.jsonl").read_bytes().splitlines()) == 3


def test_busy_port_is_refused(server, tmp_path):
    port = urlsplit(server.url).port
    with pytest.raises(ValueError, match=f"Port {port} is not available"):
        open_review_server(save_review_survey(tmp_path), port).__enter__()


def test_directory_without_results_is_a_usage_error(tmp_path, capsys):
    assert crack_tf_launcher.main(["review", str(tmp_path), "--no-browser"]) == 2
    assert "holds no results" in capsys.readouterr().err
