"""A local page on which to browse a network. Gradio, an extra, is imported only when the page is served."""

import importlib.util
import os
import socket
import threading
from pathlib import Path
from typing import Any

from ...errors import InputError
from .views import Views

_HOST = "127.0.0.1"


def explore(
    network: str | Path, *, classes: Any = None, port: int = 7860, device: str = "auto", fp32: bool = False
) -> None:
    """Serve the page on 127.0.0.1 until Ctrl-C. It offers every snapshot of the network's run."""
    if importlib.util.find_spec("gradio") is None:
        raise InputError("explore needs the `explore` extra: pip install '.[explore]' in the checkout.")
    with _listen(port) as listener:
        views = Views(network, classes, device, fp32)
        from .server import serving

        with serving(views, listener):
            print(f"Open http://{_HOST}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops the page.", flush=True)
            threading.Event().wait()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} cannot be used ({reason}): choose another --port.") from error
