"""Files that are downloaded once and then kept in the cache."""

import hashlib
import logging
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .files import cache_dir, sha256_of

log = logging.getLogger(__name__)


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def without_secrets(location: str) -> str:
    """A URL without its password and query, which is where tokens are. A path stays as it is."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", location) if is_url(location) else location


@dataclass(frozen=True)
class Download:
    url: str
    name: str  # below the cache directory
    sha256: str | None = None

    @classmethod
    def of_url(cls, url: str) -> "Download":
        return cls(url, f"downloads/{hashlib.sha256(url.encode()).hexdigest()[:32]}")

    @property
    def path(self) -> Path:
        return cache_dir() / self.name

    def is_cached(self) -> bool:
        return self.path.is_file() and (self.sha256 is None or sha256_of(self.path) == self.sha256)

    def fetch(self) -> Path:
        if self.is_cached():
            return self.path
        import pooch

        pooch.get_logger().setLevel(logging.WARNING)
        log.info(f"Downloading {without_secrets(self.url)}")
        downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30, chunk_size=2**18)
        try:
            pooch.retrieve(self.url, self.sha256, self.path.name, self.path.parent, downloader=downloader)
        except (OSError, ValueError) as error:
            stale = " in place of the file there, whose checksum is wrong" if self.path.exists() else ""
            raise InputError(
                f"Could not download {self.url} ({_cause(error)}): fetch it and save it as {self.path}{stale}."
            ) from error
        return self.path


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection"
    if isinstance(error, requests.RequestException):
        return "the transfer failed"
    return str(error) if isinstance(error, OSError) else "what arrived has the wrong checksum"
