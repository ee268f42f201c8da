"""Files on the Hugging Face Hub, written as hf://owner/repo/file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..errors import InputError
from .downloads import Download, admit, without_secrets
from .files import cache_dir

_ADDRESS = re.compile(
    r"hf://(?:(?P<kind>dataset|space)s/)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/]+))?/(?P<file>.*[^/])"
)


@dataclass(frozen=True, kw_only=True)
class HubFile(Download):
    """huggingface_hub downloads it, with the user's token, and keeps it in its own layout within our cache."""

    repo: str
    kind: str
    revision: str | None

    @classmethod
    def of_url(cls, url: str) -> "HubFile":
        url = without_secrets(admit(url))
        match = _ADDRESS.fullmatch(url)
        if not match or {"", ".", ".."} & set(match["file"].split("/")) or re.search(r"--|\.\.", match["repo"]):
            raise InputError(f"{url} is not of the form hf://owner/repo/file or hf://owner/repo@revision/file.")
        revision = match["revision"] and unquote(match["revision"])
        return cls(url, match["file"], repo=match["repo"], kind=match["kind"] or "model", revision=revision)

    def _address(self) -> dict[str, Any]:
        place = {"repo_id": self.repo, "repo_type": self.kind, "revision": self.revision, "filename": self.name}
        return place | {"cache_dir": cache_dir() / "hub"}

    @property
    def path(self) -> Path:
        """Until the file has been downloaded, its commit is unknown, and so this is a place where nothing is."""
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(**self._address())
        return Path(found) if isinstance(found, str) else cache_dir() / "hub" / "absent" / self.name

    def is_cached(self) -> bool:
        return self.path.is_file()

    def fetch(self) -> Path:
        """The file as the Hub has it now, or the copy in the cache if the Hub cannot be reached."""
        from huggingface_hub import hf_hub_download

        try:
            return Path(
                hf_hub_download(**self._address(), endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)
            )
        except Exception as error:  # its releases differ in their HTTP library, whose errors pass through
            raise self.failure(error) from None  # the cause may quote a signed URL

    def failure(self, error: Exception) -> InputError:
        from huggingface_hub import errors

        if isinstance(error, errors.GatedRepoError):
            cause = f"{self.repo} is gated: accept its terms, and set HF_TOKEN"
        elif isinstance(error, errors.RepositoryNotFoundError):
            cause = f"there is no {self.repo}, or it is private and needs HF_TOKEN"
        elif isinstance(error, errors.RevisionNotFoundError):
            cause = f"{self.repo} has no revision {self.revision or 'main'}"
        elif isinstance(error, errors.HFValidationError):
            cause = f"{self.repo} cannot be the name of a repository"
        elif isinstance(error, errors.LocalEntryNotFoundError):
            cause = "it is not in the cache, and the Hub is out of reach or does not give it"
        elif isinstance(error, errors.EntryNotFoundError):
            cause = f"{self.repo} has no file {self.name}"
        elif isinstance(error, errors.HfHubHTTPError) and error.response is not None:
            cause = f"the server answered {error.response.status_code}"
        elif isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        else:
            cause = "the transfer failed"
        return InputError(f"Could not download {self.url} ({cause}).")
