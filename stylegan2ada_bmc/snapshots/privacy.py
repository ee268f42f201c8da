"""Snapshots and exports get published, so they hold no local paths, which name the user, and no secrets of URLs."""

from typing import Any

from ..data.catalogue import NAMED
from ..storage.downloads import is_on_hub, is_url, without_secrets


def shareable(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with an empty string for each path."""
    return {key: _shareable(key, value) for key, value in options.items()}


def _shareable(key: str, value: Any) -> Any:
    if key == "class_names":
        return value
    if isinstance(value, dict):
        return shareable(value)
    if isinstance(value, list | tuple):
        return [_shareable(key, item) for item in value]
    if not isinstance(value, str):
        return value
    if is_url(value) or is_on_hub(value):
        return without_secrets(value)
    return "" if _is_path(key, value) else value


def _is_path(key: str, text: str) -> bool:
    if key in ("data", "path"):
        return text not in NAMED
    if key in ("resume", "resume_pkl") and "." in text:
        return True
    return "/" in text or "\\" in text
