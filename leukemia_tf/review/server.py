"""The review's web server. It holds patient data, so it answers only its own page."""

import logging
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flask
import numpy as np
from werkzeug.serving import BaseWSGIServer, make_server

from leukemia_tf.catalogue.images import jpeg_bytes
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError
from leukemia_tf.experiment.inputs import Folder
from leukemia_tf.review.exchange import FORMATS
from leukemia_tf.review.session import Session
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(data: DataSpec, run: Run, out: Path, classes: Sequence[str], port: int) -> None:
    """Until Ctrl-C."""
    Folder.of(data.images).checked(skip_bad=True)
    with output.claim(out, "review", data.images, data.labels, run.path):
        session = Session(data, run, out, classes)
        try:
            server, address = listen(session, port)
            print(
                f"Open {address}\nCtrl-C ends it. Confirmed labels are in {out / 'labels.csv'}.",
                flush=True,
            )
            server.serve_forever()
        finally:
            session.close()


def listen(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """The server, and the address of its page."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its lines would hold the token.
    token = secrets.token_urlsafe(24)
    try:
        server = make_server("127.0.0.1", port, _application(session, token), threaded=True)
    except (SystemExit, OverflowError):  # How it reports a port that is taken.
        raise UserError(
            f"--port={port} cannot be used. Leave it out, and a free one is chosen."
        ) from None
    return server, f"http://127.0.0.1:{server.server_port}/?token={token}"


def _application(session: Session, token: str) -> flask.Flask:
    app, request = flask.Flask(__name__), flask.request
    app.config["MAX_CONTENT_LENGTH"] = 2**20

    @app.before_request
    def guard() -> None:
        hosts = [f"{name}:{request.environ['SERVER_PORT']}" for name in ("127.0.0.1", "localhost")]
        origin = request.headers.get("Origin")
        is_ours = request.host in hosts and origin in (None, f"http://{request.host}")
        has_token = secrets.compare_digest(request.args.get("token", "").encode(), token.encode())
        # Scripts and styles hold no data, and a browser asks for them without the token.
        if not (
            is_ours
            and (has_token or (request.endpoint == "static" and not request.path.endswith("html")))
        ):
            flask.abort(403, "Open the address that `leukemia-tf review` printed.")

    @app.after_request
    def harden(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(UserError)
    def refuse(error: UserError) -> Any:
        return {"error": str(error)}, 400

    @app.get("/")
    def page() -> Any:
        return app.send_static_file("index.html")

    _add_reading(app, session)
    _add_actions(app, session)
    return app


def _add_reading(app: flask.Flask, session: Session) -> None:
    def number(name: str, default: int) -> int:
        return flask.request.args.get(name, default, int)

    @app.get("/state")
    def state() -> Any:
        return session.state(number("patient", -1))

    @app.get("/cells")
    def cells() -> Any:
        view = flask.request.args.get("view", "suggested")
        ids, total = session.board.page(
            view, number("group", 0), number("patient", -1), number("start", 0)
        )
        if "id" in flask.request.args:
            ids = flask.request.args.getlist("id", int)
        return {"cells": session.described(ids), "total": total}

    @app.get("/cells/<int:id>")
    def detail(id: int) -> Any:
        content = session.cell(id).content
        beside = [
            cell.id
            for cell in session.store.cells("content", [content])
            if cell.box and not cell.deleted
        ]
        return {
            "cell": session.described([id])[0],
            "similar": session.described(session.board.most_similar(id)),
            "field": session.described(beside if session.fields else []),
            "size": session.intake.pixels(content, None).shape[1::-1],
        }

    @app.get("/pictures/<any(tile, large, field):kind>/<int:id>")
    def picture(kind: str, id: int) -> Any:
        cell = session.cell(id)
        pixels = session.intake.pixels(cell.content, None if kind == "field" else cell.box)
        if kind == "tile" and (cell.box or min(pixels.shape[:2]) > 280):
            top, left = (side // 6 for side in pixels.shape[:2])
            pixels = np.ascontiguousarray(
                pixels[top : len(pixels) - top, left : pixels.shape[1] - left]
            )
        return flask.Response(
            jpeg_bytes(pixels, 240 if kind == "tile" else 1600), mimetype="image/jpeg"
        )

    @app.get(f"/export/<any({', '.join(FORMATS)}):form>.zip")
    def export(form: str) -> Any:
        return flask.Response(session.export(form), mimetype="application/zip")


def _add_actions(app: flask.Flask, session: Session) -> None:
    @app.post("/<any(label, class, box, undo, redo):action>")
    def act(action: str) -> Any:
        try:
            asked = flask.request.get_json()
            if action == "label":
                labels, shown = (
                    {int(row[0]): int(row[at]) for row in asked["cells"]} for at in (1, 2)
                )
                session.label(labels, shown, bool(asked.get("only_new")))
            elif action == "class":
                session.name_class(str(asked["name"]), asked.get("id"))
            elif action == "box":
                box = np.reshape(asked["box"], 4).astype(int).tolist() if asked["box"] else None
                return {
                    "id": session.set_box(int(asked["id"]), box, bool(asked.get("new") and box))
                }
            else:
                session.undo(again=action == "redo")
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"The request is not valid ({error!r}).") from error
        return {}
