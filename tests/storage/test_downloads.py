"""Downloads from a loopback server that fails in the ways that real ones do."""

import base64
import hashlib
import http.server
import io
import os
import subprocess
import sys
import threading
import traceback
from types import SimpleNamespace
from unittest import mock

import pooch.core
import pytest
import safetensors.torch
import torch
from golden import GOLDEN

import dnnlib
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.snapshots import NAMED_NETWORKS, load_snapshot, pending_download
from stylegan2ada_bmc.storage.downloads import RETRIES, Download, admit
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE
from stylegan2ada_bmc.storage.weights import from_hub, read_weights

WEIGHTS = safetensors.torch.save({"weight": torch.arange(1000.0)})
NETWORK = (GOLDEN / "snapshot-ada-grey.pkl").read_bytes()
ERROR_PAGES = {
    "html": b"\n<!DOCTYPE html><title>Sign in</title>",
    "xml": b'<?xml version="1.0"?><Error>AccessDenied</Error>',
    "json": b'{"error":{"message": "quota"}}',
    "text": b"cannot reach the origin\n",
    "pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "empty": b"",
}


def answer(body=b"", status=200, length=None):
    header = "" if length is None else f"Content-Length: {length}\r\n"
    return f"HTTP/1.0 {status} X\r\n{header}\r\n".encode() + body


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Gives its `answers` in turn. pooch's waits are only noted, and call `on_wait`."""
    site = SimpleNamespace(answers=[], asked=[], waits=[], on_wait=lambda: None, cache=tmp_path / "cache")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append((self.path, self.headers["Authorization"]))
            self.wfile.write(site.answers.pop(0))

    def start(port=0):
        site.server = http.server.HTTPServer(("127.0.0.1", port), Handler)
        threading.Thread(target=site.server.serve_forever, args=[0.01], daemon=True).start()

    def stop():
        site.server.shutdown()
        site.server.server_close()

    def wait(seconds):
        site.waits.append(seconds)
        site.on_wait()

    start()
    site.start, site.stop, site.url = start, stop, f"http://127.0.0.1:{site.server.server_port}"
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=wait))
    monkeypatch.setenv(CACHE_VARIABLE, str(site.cache))
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    monkeypatch.setitem(NAMED_NETWORKS, "ffhq256", Download(f"{site.url}/ffhq.pkl", "networks/ffhq.pkl"))
    with mock.patch.dict(os.environ):
        yield site
    stop()


def cached_files(site):
    return [path for path in site.cache.rglob("*") if path.is_file()]


@pytest.mark.parametrize("sha256", [None, hashlib.sha256(WEIGHTS).hexdigest()], ids=["bare", "checksummed"])
@pytest.mark.parametrize(
    "fault",
    [answer(status=503), answer(status=429), b"", answer(WEIGHTS[:999], length=len(WEIGHTS)), answer(WEIGHTS[:999])],
    ids=["503", "429", "hung up", "broken", "broken with no length"],
)
def test_a_passing_fault_is_tried_again(site, fault, sha256):
    site.answers += [fault, fault, answer(WEIGHTS)]
    path = Download(f"{site.url}/file", "weights/file.safetensors", sha256).fetch()
    assert path.read_bytes() == WEIGHTS
    assert cached_files(site) == [path]


def test_a_network_that_goes_away_in_a_transfer_is_waited_for(site):
    site.answers += [answer(NETWORK[:999], length=len(NETWORK)), answer(NETWORK)]
    steps = [site.stop, lambda: site.start(site.server.server_port)]
    site.on_wait = lambda: steps.pop(0)()
    assert "G_ema" in load_snapshot("ffhq256").networks
    assert not steps


def test_a_lasting_fault_is_given_up_by_name(site):
    site.answers += [answer(status=503)] * (RETRIES + 1)
    with pytest.raises(InputError, match=r"answered 503\): fetch it and save it as .*ffhq\.pkl\.$"):
        load_snapshot("ffhq256")
    assert site.answers == cached_files(site) == []


def test_a_missing_file_or_network_is_not_waited_for(site):
    site.answers.append(answer(status=404))
    with pytest.raises(InputError, match="answered 404"):
        load_snapshot("ffhq256")
    site.stop()
    with pytest.raises(InputError, match="no connection"):
        load_snapshot("ffhq256")
    assert site.waits == []


def open_as_scripts_do(site):
    with dnnlib.util.open_url(f"{site.url}/net.pkl?key=1") as file:
        return file.read()


KINDS = {
    "named network": (NETWORK, lambda site: load_snapshot("ffhq256")),
    "URL": (NETWORK, lambda site: load_snapshot(f"{site.url}/uc?id=1")),
    "weights": (WEIGHTS, lambda site: read_weights(from_hub("resnet18.a1_in1k").fetch())),
    "open_url": (NETWORK, open_as_scripts_do),
}


@pytest.mark.parametrize("page", ERROR_PAGES)
@pytest.mark.parametrize("kind", KINDS)
def test_an_error_page_is_not_kept(site, kind, page):
    content, use = KINDS[kind]
    site.answers += [answer(ERROR_PAGES[page]), answer(content)]
    with pytest.raises(InputError, match="is not a"):
        use(site)
    assert cached_files(site) == []
    use(site)
    use(site)
    assert [path.read_bytes() for path in cached_files(site)] == [content]


@pytest.mark.parametrize("kind", KINDS)
def test_an_error_page_that_is_already_in_the_cache_is_replaced(site, kind):
    content, use = KINDS[kind]
    site.answers += [answer(content)] * 2
    use(site)
    (path,) = cached_files(site)
    path.write_bytes(ERROR_PAGES["html"])
    if kind == "named network":
        assert pending_download("ffhq256")
    use(site)
    assert path.read_bytes() == content


def test_half_a_named_network_is_not_kept(site):
    site.answers.append(answer(NETWORK[:5000]))
    with pytest.raises(InputError, match="ffhq256 is not a usable snapshot"):
        load_snapshot("ffhq256")
    assert cached_files(site) == []


def test_half_a_network_in_the_cache_is_fetched_again(site):
    site.answers += [answer(NETWORK)] * 2
    load_snapshot("ffhq256")
    (path,) = cached_files(site)
    path.write_bytes(NETWORK[:5000])
    assert "G_ema" in load_snapshot("ffhq256").networks
    assert path.read_bytes() == NETWORK


def test_half_an_archive_is_fetched_again(site):
    torch.save(torch.arange(1000), archive := io.BytesIO())
    site.answers += [answer(archive.getvalue()[:3000]), answer(archive.getvalue())]
    assert Download.of_url(f"{site.url}/net.pt").fetch().read_bytes() == archive.getvalue()


@pytest.mark.parametrize(
    ("name", "content"), [("labels.json", b'{"a": 1}'), ("page.html", b"<html>"), ("old.pkl", b"(dp0\n.")]
)
def test_text_that_was_asked_for_is_kept(site, name, content):
    site.answers.append(answer(content))
    for _ in range(2):
        with dnnlib.util.open_url(f"{site.url}/{name}") as file:
            assert file.read() == content


def secret_url(site, query="token=SECRET"):
    return f"{site.url.replace('://', '://SECRETname:SECRET@word@')}/net.pkl?{query}#SECRET"


def test_an_admitted_url_has_no_secret_and_the_server_still_gets_it(site):
    text = admit(secret_url(site))
    assert text.startswith(f"{site.url}/net.pkl#query-")
    assert "SECRET" not in text
    assert admit(text) == text
    assert pending_download(text).url == text
    site.answers.append(answer(NETWORK))
    assert "G_ema" in load_snapshot(text).networks
    assert site.asked == [("/net.pkl?token=SECRET", "Basic " + base64.b64encode(b"SECRETname:SECRET@word").decode())]


@pytest.mark.parametrize("location", ["ffhq256", "auto", "", "~/a?b@c#d.pkl", "https://example.org/net.pkl"])
def test_what_has_no_secret_is_admitted_unchanged(location):
    assert admit(location) == location


def test_the_query_tells_networks_apart_and_the_password_does_not(site):
    first, second = (Download.of_url(secret_url(site, query)) for query in ("id=1", "id=2"))
    assert first.url != second.url
    assert first.path != second.path
    assert first == Download.of_url(f"{site.url}/net.pkl?id=1")
    assert first.path.name == hashlib.sha256(f"{site.url}/net.pkl?id=1".encode()).hexdigest()[:32]  # as in 0.2.0


def test_an_admitted_url_serves_a_child_and_later_needs_the_cache(site):
    with mock.patch.dict(os.environ):
        text = admit(secret_url(site))
        site.answers.append(answer(NETWORK))
        fetch = f"from stylegan2ada_bmc.storage.downloads import Download; Download.of_url({text!r}).fetch()"
        subprocess.run([sys.executable, "-c", fetch], check=True)
    assert "G_ema" in load_snapshot(text).networks
    cached_files(site)[0].unlink()
    with pytest.raises(InputError, match="give the whole URL again"):
        load_snapshot(text)
    assert [path for path, _ in site.asked] == ["/net.pkl?token=SECRET"]


FAULTS = {
    "refused": [answer(status=403)],
    "lasting": [answer(status=503)] * (RETRIES + 1),
    "page": [answer(ERROR_PAGES["html"])],
    "damaged": [answer(NETWORK[:5000])],
    "bad header": [b"HTTP/1.0 403 X\r\nno colon\r\n\r\n"],
}


@pytest.mark.parametrize("fault", [*FAULTS, "unreachable", "other scheme", "slash in the password", "mirror"])
def test_no_error_or_log_has_a_secret(site, fault, caplog):
    caplog.set_level("INFO")
    url = secret_url(site)
    site.answers += FAULTS.get(fault, FAULTS["refused"])
    if fault == "unreachable":
        site.stop()
    elif fault == "other scheme":
        url = url.replace("http", "ftp")
    elif fault == "slash in the password":
        url = url.replace("@word", "/word")
    os.environ["HF_ENDPOINT"] = url.partition("/net.pkl")[0]
    with pytest.raises(InputError) as caught:
        from_hub("resnet18.a1_in1k").fetch() if fault == "mirror" else load_snapshot(url)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value)) + caplog.text
