"""A Flask app that only this machine's browser can use, and its server."""

import logging
import mimetypes
import socket

from flask import Flask, Response, jsonify, request
from werkzeug.serving import BaseWSGIServer, make_server

from tcfr.errors import ConfigError, TcfrError
from tcfr.json_data import JsonObject

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

# Windows's registry may call these plain text, which a browser refuses for a module.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")


def local_app(page: str, fault_status: int) -> Flask:
    """It serves a `page` of the folder `static`, and answers a `TcfrError` with its message."""
    app = Flask(__name__)
    # Another site's name that is made to resolve to this machine is refused.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=1 << 20)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.add_url_rule("/", "page", lambda: app.send_static_file(page))

    @app.before_request
    def refuse_other_sites() -> tuple[Response, int] | None:
        own_site = request.host_url.rstrip("/")
        if request.method != "GET" and request.headers.get("Origin", own_site) != own_site:
            return jsonify(error="Only tcfr's own pages may send this."), 403
        return None

    @app.errorhandler(TcfrError)
    def report_error(error: TcfrError) -> tuple[Response, int]:
        return jsonify(error=str(error)), fault_status

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def request_body() -> JsonObject:
    """JSON only, which another site's page cannot send without asking."""
    body = request.get_json()
    return body if isinstance(body, dict) else {}


def server_for(app: Flask, port: int) -> BaseWSGIServer:
    """Listening, but not yet serving. Port 0 takes a free one."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen at port {port}: {error}. Choose another --port."
        ) from None
    with listener:
        return make_server(HOST, port, app, threaded=True, fd=listener.fileno())


def serve(app: Flask, port: int, invitation: str) -> None:
    """Print the address, followed by `invitation`, and serve until Ctrl-C."""
    server = server_for(app, port)
    print(f"Open http://{HOST}:{server.port}/ {invitation}", flush=True)
    server.serve_forever()
