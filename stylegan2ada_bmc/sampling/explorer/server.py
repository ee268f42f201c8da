"""Serves the page, and nothing else that Gradio could."""

import logging
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import gradio as gr
import uvicorn
from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...runtime.console import logging_at
from .page import CSS, build_page
from .views import Views

# The page, Gradio's own scripts and the events. Its routes for files, uploads and proxying are not among them.
_ROUTES = re.compile(
    r"/(|config|theme\.css|manifest\.json|favicon\.ico|(assets|static|svelte)/.+"
    r"|gradio_api/(info|queue/join|queue/data|heartbeat/\w+))"
)
# Whatever a release of Gradio may ask for, the browser fetches nothing from another host.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class _OnlyThePage:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] == "lifespan" or _ROUTES.fullmatch(scope["path"]):
            await self.app(scope, receive, send_with_policy)
        else:
            await Response(status_code=404)(scope, receive, send)


def _application(views: Views, host: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(_OnlyThePage)
    # A site could otherwise read the page, by pointing a name of its own at this address.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"])
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    return gr.mount_gradio_app(
        app,
        build_page(views),
        "/",
        server_name=host,
        theme=theme,
        css=CSS,
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )


@contextmanager
def serving(views: Views, listener: socket.socket) -> Iterator[None]:
    """The server has a thread of its own, so that it also runs inside a notebook."""
    app = _application(views, listener.getsockname()[0])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        # An open tab would be waited for without end, and uvicorn reports each connection that it cuts.
        with logging_at(logging.CRITICAL, logging.getLogger("uvicorn.error")):
            server.should_exit = server.force_exit = True
            thread.join()
