"""The editor's Flask application: the page, its JSON API and the survey's files."""

from __future__ import annotations

import secrets
from pathlib import Path
from typing import Any
from urllib.parse import quote

import flask
import msgspec
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from crack_tf.class_names import DEFECT_CLASS_NAMES
from crack_tf.report.locales import translate
from crack_tf.report.page import render_page
from crack_tf.report.structures import STRUCTURES_DIRECTORY
from crack_tf.review import edits
from crack_tf.review.errors import ConflictError, EditError
from crack_tf.review.output_updater import OutputUpdater
from crack_tf.review.session import ReviewSession

TEMPLATE_PATH = Path(__file__).with_name("assets") / "editor.html"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
MAX_REQUEST_BYTES = 2**20
MAX_ERROR_LENGTH = 300
SECURITY_HEADERS = {
    "Referrer-Policy": "same-origin",  # URLs contain the token.
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-cache",
}
# A survey may come from someone else, so a page in it does not get the editor's origin.
FILE_SANDBOX_POLICY = "sandbox allow-scripts allow-modals allow-downloads"


class _ChangesRequest(msgspec.Struct):
    revision: int


class _EditRequest(_ChangesRequest):
    edit: edits.AnyEdit


def create_app(session: ReviewSession, updater: OutputUpdater, token: str) -> flask.Flask:
    """Creates the application. Every URL starts with `/TOKEN/`.

    The token keeps out other users of the machine, the `Host` check prevents DNS rebinding, and
    the `Origin` check prevents cross-site requests.
    """
    app = flask.Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=LOOPBACK_HOSTS, MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)
    routes = flask.Blueprint("editor", __name__, url_prefix=f"/{token}")

    @app.before_request
    def authorize_request() -> None:
        request = flask.request
        own_origin = f"http://{request.host}"  # Raises for a host that is not trusted.
        given_token = request.path.split("/")[1]
        if not secrets.compare_digest(given_token.encode(), token.encode()):
            flask.abort(403, "Open the address that `crack-tf review` printed.")
        if request.method == "POST" and request.origin != own_origin:
            flask.abort(403, f"Expected the Origin {own_origin}.")

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(SECURITY_HEADERS)
        return response

    @routes.errorhandler(EditError)
    def report_edit_error(error: EditError) -> ResponseReturnValue:
        return _encode_reply({"error": translate_error(error)}, 400)

    @routes.errorhandler(Exception)
    def report_error(error: Exception) -> ResponseReturnValue:
        if isinstance(error, HTTPException):
            status = error.code or 500
        elif isinstance(error, ValueError | msgspec.DecodeError):
            status = 400
        else:
            status = 500
            app.logger.exception("The request failed.")
        reason = str(error)[:MAX_ERROR_LENGTH]
        if flask.request.method == "POST":
            reason = translate("Not saved: {error}", session.language, error=reason)
        return _encode_reply({"error": reason}, status)

    def translate_error(error: EditError) -> str:
        return translate(error.message, session.language, **error.values)

    def get_changes(client_revision: int) -> dict[str, Any]:
        changes = session.get_changes(client_revision)
        changes["status"]["outputError"] = updater.error
        return changes

    @routes.get("/")
    def get_page() -> ResponseReturnValue:
        entries, context = session.get_page_contents()
        return render_page(entries, context, TEMPLATE_PATH, class_names=DEFECT_CLASS_NAMES)

    @routes.post("/api/changes")
    def poll_changes() -> ResponseReturnValue:
        return _encode_reply({"changes": get_changes(_decode_request(_ChangesRequest).revision)})

    @routes.post("/api/edit")
    def apply_edit() -> ResponseReturnValue:
        request = _decode_request(_EditRequest)
        reply: dict[str, Any]
        try:
            reply, status = {"outcome": session.apply_edit(request.edit, request.revision)}, 200
        except ConflictError as error:
            reply, status = {"error": translate_error(error)}, 409
        finally:
            updater.notify()
        return _encode_reply(reply | {"changes": get_changes(request.revision)}, status)

    @routes.post("/api/preview")
    def preview_crack() -> ResponseReturnValue:
        return _encode_reply({"preview": session.preview_crack(_decode_request(edits.Draw))})

    @routes.get("/report")
    def open_report() -> ResponseReturnValue:
        return flask.redirect(quote(session.summary.files[0]))

    @routes.get("/<path:name>")
    def get_file(name: str) -> ResponseReturnValue:
        if geometry := session.get_geometry_file(name):
            return flask.Response(geometry, mimetype="text/javascript")
        if "/" not in name or name.startswith(STRUCTURES_DIRECTORY):
            session.write_shared_outputs()
        root = session.output_directory.root.resolve()
        path = (root / name).resolve()
        if not (path.is_relative_to(root) and path.is_file()):
            flask.abort(404)
        response = flask.send_file(path)
        response.headers["Content-Security-Policy"] = FILE_SANDBOX_POLICY
        return response

    app.register_blueprint(routes)
    return app


def _decode_request[T](request_type: type[T]) -> T:
    return msgspec.json.decode(flask.request.get_data(), type=request_type)


def _encode_reply(content: dict[str, Any], status: int = 200) -> flask.Response:
    return flask.Response(msgspec.json.encode(content), status, mimetype="application/json")
