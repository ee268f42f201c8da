"""The explore page: one real server, as a user starts it, and a real browser."""

import http.client
import importlib.util
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from golden import REPO
from helpers import refusal, serving
from sampled import CLASSES, NAMES, drawn, picture, styles, tiny_network

from stylegan2ada_bmc import InputError, load_generator, sampling
from stylegan2ada_bmc.sampling.explorer.views import View, Views

HAS_GRADIO = importlib.util.find_spec("gradio") is not None
SECRET = "not for the browser"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "00000-<i>${1+1}{{a}}"
    for kimg in (0, 1):
        path = run / f"network-snapshot-00000{kimg}.safetensors"
        tiny_network(path, kimg, CLASSES, c_dim=3, start_grid=(6, 4), img_channels=4)
    (run / "training_options.json").write_text("{}")
    return run


@pytest.fixture(scope="module")
def server(run, tmp_path_factory, private_cache):
    """Its environment asks Gradio for all that it must not do. Its proxy is ours, and notes every request."""
    if not HAS_GRADIO:
        pytest.skip("gradio is not installed")
    folders = {name: tmp_path_factory.mktemp(name) for name in ("working", "temporary")}
    (folders["temporary"] / "gradio").mkdir()
    secrets = [folder / "secret.txt" for folder in (*folders.values(), folders["temporary"] / "gradio", run)]
    for secret in secrets:
        secret.write_text(SECRET)
    with serving(tmp_path_factory.mktemp("empty")) as (proxy, asked):
        environment = os.environ | dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], proxy)
        environment |= {"GRADIO_ANALYTICS_ENABLED": "True", "GRADIO_SERVER_NAME": "0.0.0.0"}
        environment |= {"GRADIO_ALLOWED_PATHS": f"{run},{folders['working']}"}
        environment |= {"TMPDIR": str(folders["temporary"]), "PYTHONPATH": str(REPO)}
        line = [sys.executable, "-m", "stylegan2ada_bmc", "explore", f"--network={run}", "--port=0", "--device=cpu"]
        with subprocess.Popen(
            line,
            cwd=folders["working"],
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
        ) as process:
            try:
                url = next(match[0] for text in process.stdout if (match := re.search(r"http://\S+", text)))
                yield SimpleNamespace(
                    url=url, pid=process.pid, secrets=secrets, asked=asked, working=folders["working"]
                )
                process.send_signal(signal.SIGINT)
                output = process.communicate(timeout=60)[0]
            finally:
                process.kill()
    assert (process.returncode, output) == (128 + signal.SIGINT, "")


def fetch(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    finally:
        connection.close()


def test_it_listens_on_loopback_only_and_to_its_own_name(server):
    assert fetch(server, "/")[0] == 200
    sockets = psutil.Process(server.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    assert fetch(server, "/", Host="elsewhere.invalid")[0] == 400
    assert server.asked == []


def test_it_serves_no_other_file_and_takes_none(server):
    prefixes = "/gradio_api/file=", "/gradio_api/file/", "/file=", "/", "/assets/", "/static/", "/static/" + "../" * 20
    for path in (*(secret.as_posix() for secret in server.secrets), "secret.txt"):
        for prefix in prefixes:
            status, body = fetch(server, prefix + re.sub(r"[<>{}$]", lambda sign: f"%{ord(sign[0]):X}", path))
            assert status in (403, 404), prefix + path
            assert SECRET not in body
    assert fetch(server, "/gradio_api/upload", "POST")[0] == 404


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_in_a_real_browser(server, run, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    requests, complaints = [], []

    def only_ours(route):
        requests.append(route.request.url)
        route.continue_() if route.request.url.startswith(server.url) else route.abort()

    with playwright.sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=[offline]).new_page()
        page.set_default_timeout(120_000)
        page.route("**/*", only_ours)
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(server.url)

        def choose(label, option):
            page.get_by_label(label, exact=True).click()
            page.get_by_role("option", name=option, exact=True).click()

        def saved(name):
            with page.expect_download() as download:
                page.locator(f'a[download="{name}"]').click()
            download.value.save_as(tmp_path / download.value.suggested_filename)
            return picture(tmp_path / name)

        early, late = (load_generator(path) for path in sorted(run.glob("network-*")))
        np.testing.assert_array_equal(
            saved("snapshot-000001-seed0-class0.png"), drawn(late, styles(late, 0, [1, 0, 0]))
        )
        page.get_by_role("button", name="Later seeds").click()
        page.get_by_role("button", name="Show 17").click()
        choose("Snapshot", "network-snapshot-000000")
        choose("Class", f"2: {NAMES[2]}")
        page.get_by_label("number input for Truncation").fill("0.5")
        page.get_by_label("Mix with seed").fill("x")
        page.get_by_role("alert").filter(has_text="whole number").wait_for()
        page.get_by_label("Mix with seed").fill("9")
        choose("Direction", "1")
        page.get_by_label("number input for Distance").fill("-2")
        ws = styles(early, 17, [0, 0, 1], 0.5)
        ws[:, :2] = styles(early, 9, [0, 0, 1], 0.5)[:, :2]
        directions = sampling.principal_directions(sampling.Sampler(early, 2, device="cpu"))
        ws -= 2 * directions.deviations[1] * directions.vectors[1]
        name = "snapshot-000000-seed17-class2-trunc0.5-styles0to1of9-direction1by-2.png"
        np.testing.assert_allclose(saved(name), drawn(early, ws), atol=1)
        assert page.get_by_label("Class", exact=True).input_value() == f"2: {NAMES[2]}"
        assert page.locator("h2").inner_text() == run.name
        assert page.title() == "stylegan2ada-bmc explore"
        assert page.locator("img[src=x]").count() == 0
    assert len(requests) > 10
    assert [url for url in requests if not url.startswith(server.url)] == []
    assert [text for text in complaints if "Content Security Policy" in text] == []  # so nothing was even tried
    assert server.asked == []
    assert [path.name for path in server.working.iterdir()] == ["secret.txt"]


@pytest.mark.skipif(not HAS_GRADIO, reason="gradio is not installed")
def test_a_port_that_is_taken_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} cannot be used" in refusal("explore", f"--network={run}", f"--port={port}", "--device=cpu")


def test_a_lone_network_with_vectors(tmp_path):
    network = tiny_network(tmp_path / "net.safetensors", options={"class_names": []}, c_dim=2)
    views, G = Views(network, None, "cpu", False), load_generator(network)
    assert views.files == [network]
    shown = views.picture(View(0, "3, -1", 1, 5)).permute(1, 2, 0)
    np.testing.assert_array_equal(shown, drawn(G, styles(G, 5, [3, -1])))
    with pytest.raises(InputError, match="2 number"):
        views.picture(View(0, "", 1, 5))
