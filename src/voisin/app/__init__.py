"""voisin in a browser. It serves its pages to one person on this machine, and to nobody else.

The secret is in the address and not in a cookie, which a browser would also send to the other ports.
"""

from __future__ import annotations

import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flask import Flask, Response, g, request
from jinja2 import pass_context
from werkzeug.exceptions import NotFound
from werkzeug.serving import WSGIRequestHandler, make_server

from voisin.app.controls import shown_text
from voisin.app.jobs import AppWorkspace
from voisin.app.pages import blueprint
from voisin.document.formats import with_whole_options
from voisin.document.text import capitalised
from voisin.errors import VoisinError
from voisin.locale import LANGUAGES, Language, Message, Number, msg, render

LARGEST_UPLOAD = 500_000_000

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    # The styles of a Document are in its own markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_REFUSAL = msg(
    "This address does not open voisin. Copy the whole address that voisin printed when it last started, "
    "and paste it into the address bar."
)


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        """A line for each click would bury the address."""


@dataclass(frozen=True)
class AppServer:
    address: str
    workspace: AppWorkspace


@contextmanager
def serving(port: int = 0, lang: Language = "en") -> Iterator[AppServer]:
    """On leaving, the work stops and the files are removed."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError):
        raise VoisinError(
            msg("Port {port} is taken or not allowed. Leave out --port to use a free one.", port=str(port))
        ) from None
    with listener, tempfile.TemporaryDirectory(prefix="voisin-", ignore_cleanup_errors=True) as folder:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(18)
        workspace = AppWorkspace(Path(folder))
        site = _site(workspace, port, token)
        server = make_server(_LOOPBACK, port, site, True, request_handler=_QuietHandler, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield AppServer(f"http://{_LOOPBACK}:{port}/{token}/{lang}/", workspace)
        finally:
            server.shutdown()
            workspace.close()


def _site(workspace: AppWorkspace, port: int, token: str) -> Flask:
    site = Flask(__name__, static_url_path=f"/{token}/static")
    site.config.update(MAX_CONTENT_LENGTH=LARGEST_UPLOAD, WORKSPACE=workspace)
    site.jinja_options = {"finalize": _filled, "trim_blocks": True, "lstrip_blocks": True}
    site.add_template_filter(capitalised)
    site.add_template_filter(with_whole_options)
    site.add_template_global(msg)
    site.register_blueprint(blueprint, url_prefix=f"/{token}/<any({','.join(LANGUAGES)}):lang>")
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (_LOOPBACK, "localhost")}

    @site.before_request
    def guard() -> Response | None:
        header, given = request.headers.get, request.path.split("/")[1]
        own = f"http://{header('Host')}"
        if (
            secrets.compare_digest(given.encode(), token.encode())
            and header("Host") in hosts
            and header("Origin", own) == own
            and header("Sec-Fetch-Site", "none") in ("none", "same-origin")
            and not isinstance(request.routing_exception, NotFound)
        ):
            return None
        # Not a page, whose links would give the secret away.
        return Response("\n\n".join(render(_REFUSAL, one) for one in LANGUAGES), 403, mimetype="text/plain")

    @site.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return site


@pass_context
def _filled(_: Any, value: Any) -> Any:
    """What a template prints for a value. Jinja then escapes it."""
    return shown_text(value, g.lang) if isinstance(value, Message | Number) else value
