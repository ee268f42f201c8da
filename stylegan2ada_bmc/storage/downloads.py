"""Files that are downloaded once and then kept in the cache."""

import hashlib
import logging
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..errors import InputError
from .download_checks import is_cut_short, is_error_page
from .files import cache_dir, sha256_of

if TYPE_CHECKING:
    import requests

log = logging.getLogger(__name__)

RETRIES = 5  # pooch waits a second longer before each
_PASSING_STATUSES = (408, 429)  # besides the 500s
_ANY_URL = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]*://")
_QUERY_MARK = re.compile(r"#query-([0-9a-f]{32})$")


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_on_hub(location: str) -> bool:
    return location.lower().startswith("hf://")


def admit(location: str) -> str:
    """Return the text that stands for a location wherever it is stored, shown or compared.

    A URL loses its password, and a hash takes the place of its query. The whole URL stays in the environment, for
    the downloads of this process and its children. Paths, names and text that was already admitted pass unchanged.
    """
    if not _ANY_URL.match(location):
        return location
    whole = location.strip()
    try:
        parts = urlsplit(whole)
        _ = parts.port  # a password with a slash in it is read as a port
    except ValueError:
        raise InputError(
            "A URL's host or port is malformed. In a password, write / ? # [ ] as %2F %3F %23 %5B %5D."
        ) from None
    text = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if parts.query:
        text += f"#query-{_digest(f'{text}?{parts.query}')}"
    elif mark := _QUERY_MARK.search(whole):
        text += mark[0]
    if text != whole:
        os.environ[_variable_for(text)] = whole
    return text


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _variable_for(admitted: str) -> str:
    return f"STYLEGAN2ADA_BMC_URL_{_digest(admitted)}"


def without_secrets(location: str) -> str:
    """A URL without its password and query, which is where tokens are. A path stays as it is."""
    if is_url(location) or is_on_hub(location):
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", location)
    return location


@dataclass(frozen=True)
class Download:
    url: str  # as `admit` returns it
    name: str  # below the cache directory
    sha256: str | None = None

    @classmethod
    def of_url(cls, url: str) -> "Download":
        url = admit(url)
        mark = _QUERY_MARK.search(url)
        return cls(url, f"downloads/{mark[1] if mark else _digest(url)}")

    @property
    def path(self) -> Path:
        return cache_dir() / self.name

    @property
    def suffix(self) -> str:
        return (self.path.suffix or Path(urlsplit(self.url).path).suffix).lower()

    def is_cached(self) -> bool:
        if not self.path.is_file():
            return False
        if self.sha256:
            return sha256_of(self.path) == self.sha256
        return not (is_error_page(self.path, self.suffix) or is_cut_short(self.path, self.suffix))

    def fetch(self) -> Path:
        """The file in the cache, downloaded first unless a sound one is there."""
        is_present = self.path.is_file()
        if self.is_cached():
            return self.path
        if _QUERY_MARK.search(self.url) and _variable_for(self.url) not in os.environ:
            raise InputError(
                f"{self.url} is not in the cache, and a URL's query is never stored: give the whole URL again, "
                f"or save the file as {self.path}."
            )
        import pooch

        from ..runtime.console import logging_at

        if is_present and not self.sha256:
            self.path.unlink(missing_ok=True)  # with no checksum, pooch would take it as it is
        log.info(f"Downloading {self.url}")
        folder, name = self.path.parent, self.path.name
        store = pooch.create(folder, "", registry={name: self.sha256}, urls={name: self.url}, retry_if_failed=RETRIES)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # urllib3's warnings quote the query.
            with logging_at(logging.ERROR, pooch.get_logger(), logging.getLogger("urllib3")):
                store.fetch(name, downloader=_Attempts(self))
        except (OSError, ValueError) as error:
            raise self.failure(error) from None  # the cause quotes the whole URL
        return self.path

    def failure(self, error: Exception) -> InputError:
        stale = " in place of the file there, whose checksum is wrong" if self.path.exists() else ""
        return InputError(
            f"Could not download {self.url} ({_cause(error)}): fetch it and save it as {self.path}{stale}."
        )


class _CutShort(ValueError):
    pass


class _Attempts:
    """A downloader for pooch, which calls it again after any error of `requests` or a ValueError."""

    def __init__(self, download: Download) -> None:
        self.download = download
        self.count = 0

    def __call__(self, url: str, destination: str, store: object) -> None:
        import pooch
        import requests

        download = self.download
        self.count += 1
        if self.count > 1:
            log.info(f"That failed. Trying again ({self.count - 1} of {RETRIES}).")
        transfer = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30, chunk_size=2**18)
        try:
            transfer(os.environ.get(_variable_for(url), url), destination, store)
        except requests.RequestException as error:
            # A node with no network should hear so at once, but one that loses it may get it back.
            if _is_refusal(error) or (self.count == 1 and _is_unreachable(error)):
                raise download.failure(error) from None
            raise
        if download.sha256:
            return
        if is_error_page(Path(destination), download.suffix):
            raise InputError(
                f"{url} is not a download but an error or login page: fetch the file and save it as {download.path}."
            )
        if is_cut_short(Path(destination), download.suffix):
            raise _CutShort


def _is_refusal(error: "requests.RequestException") -> bool:
    if error.response is None:
        return False
    status = error.response.status_code
    return status < 500 and status not in _PASSING_STATUSES


def _is_unreachable(error: Exception) -> bool:
    """Whether no connection was made. `requests` has one class for that and for a connection that broke."""
    import urllib3

    return any(isinstance(cause, urllib3.exceptions.MaxRetryError) for cause in error.args)


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code}"
    if _is_unreachable(error):
        return "no connection"
    if isinstance(error, requests.RequestException | _CutShort):
        return "the transfer failed"
    return str(error) if isinstance(error, OSError) else "what arrived has the wrong checksum"
