"""The table's routes."""

import logging
import random
import secrets
import socket
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, Response, jsonify, request
from werkzeug.serving import BaseWSGIServer, make_server

from tcfr.errors import ConfigError, TcfrError
from tcfr.game.protocol import HasLines, offers
from tcfr.text_file import as_path
from tcfr.web.session import Bot, PlaySession, Refused

HOST = "127.0.0.1"
_MOST_SESSIONS = 256  # the one that was idle longest then goes
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _append(log: Path, text: str) -> None:
    try:
        with log.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"Cannot write to the log {log}: {error.strerror}.") from None


def make_app(bot: Bot, seed: int | None = None, log: Path | None = None) -> Flask:
    log = log and as_path(log, ConfigError)
    app, record = Flask(__name__), partial(_append, log) if log else None
    if record and not offers(bot.newest().opponent.game, HasLines):
        raise ConfigError("--log is for a hold'em spot, or a blueprint of whole hands.")
    if record:
        record("")
    # Another site's name that is made to resolve to this machine is refused.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=1 << 20)
    sessions: OrderedDict[str, PlaySession] = OrderedDict()
    lock, seeds = threading.Lock(), random.Random(seed)
    cookie = f"tcfr-{secrets.token_hex(4)}"  # cookies ignore the port, and tables may share a host

    def answer(panel: object, act: Callable[[PlaySession], None]) -> Response:
        with lock:
            token = request.cookies.get(cookie, "")
            if token not in sessions:
                token = secrets.token_urlsafe()
                generator = random.Random(seeds.getrandbits(128))
                sessions[token] = PlaySession(bot.newest(), generator, record=record)
                if len(sessions) > _MOST_SESSIONS:
                    sessions.popitem(last=False)
            sessions.move_to_end(token)
            refusal = {}
            try:
                act(sessions[token])
            except Refused as error:
                refusal = {"error": str(error)}
            response = jsonify(sessions[token].seen(panel is True) | refusal)
        response.status_code = 409 if refusal else 200
        response.set_cookie(cookie, token, httponly=True, samesite="Strict")
        return response

    def sent() -> dict[str, Any]:
        """JSON only, which another site's page cannot send without asking."""
        body = request.get_json()
        return body if isinstance(body, dict) else {}

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("table.html")

    @app.get("/api/table")
    def table() -> Response:
        return answer(request.args.get("panel") == "true", lambda _: None)

    @app.post("/api/move")
    def move() -> Response:
        body = sent()
        return answer(
            body.get("panel"), lambda session: session.move(body.get("turn"), body.get("action"))
        )

    @app.post("/api/deal")
    def deal() -> Response:
        body = sent()
        return answer(
            body.get("panel"), lambda session: session.deal(body.get("turn"), bot.newest())
        )

    @app.errorhandler(TcfrError)
    def failed(error: TcfrError) -> Any:
        return jsonify(error=str(error)), 500

    @app.after_request
    def guarded(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    for seat in range(bot.newest().opponent.game.num_players):
        PlaySession(
            bot.newest(), random.Random(0), seat
        )  # a fault shows now, and compiling is done
    return app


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
