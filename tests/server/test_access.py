"""Who may call the server, and what a real browser makes of its pages."""

import base64
import functools
import http.server
import shutil
import subprocess
import threading

import onnx
import pytest
from support import ROOT, cli, make_model, node
from support.serving import Server

LENET = ROOT / "configs/lenet5.yaml"
HOSTILE = "<img src=x onerror=\"document.title='run'\">"
REQUEST = {"inputs": [{"name": HOSTILE, "datatype": "FP32", "shape": [1], "data": [1]}]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(make_model(node("Relu", [HOSTILE], "y"), {HOSTILE: ["n"]}), folder / "relu.onnx")
    (folder / "relu.yaml").write_text("model: relu.onnx\n")
    (folder / "broken.yaml").write_text("model: <b>absent.onnx\n")
    with Server(folder, LENET, "--allow-host", "Models.example") as server:
        yield server


def test_it_listens_beyond_loopback_only_with_a_key_or_a_waiver():
    done = cli("serve", LENET, "--host", "0.0.0.0", status=1, env={"MINI_INFER_API_KEY": ""})
    assert "set MINI_INFER_API_KEY, or pass --no-api-key" in done.stderr


def test_a_key_guards_all_but_the_health():
    password = base64.b64encode(b"anyone:secret").decode()
    with Server(LENET, env={"MINI_INFER_API_KEY": "secret"}) as server:
        assert server.call("/v2/health/ready").status == 200
        for path in ("/", "/metrics", "/v1/models", "/v2/models/lenet5"):
            for wrong in ("", "Bearer", "Bearer secre", "Basic secret", "secret", "Bearer é"):
                assert server.call(path, headers={"Authorization": wrong}).status == 401
            for right in ("Bearer secret", f"Basic {password}"):
                assert (
                    server.call(
                        path, headers={"Authorization": right, "Host": "any.example"}
                    ).status
                    == 200
                )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "models.EXAMPLE"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
    ids=str,
)
def test_other_sites_are_refused(server, headers, status):
    assert server.call("/v2/models/relu/infer", REQUEST, headers).status == status


@pytest.mark.parametrize("name", ["relu.onnx", "..%2Frelu", "%2Fetc%2Fpasswd", "hf:%2F%2Facme%2Fm"])
def test_a_name_is_never_a_path(server, name):
    assert server.call(f"/v2/models/{name}/infer", REQUEST).status == 404
    assert b"acme" not in server.call("/metrics").body


@pytest.fixture
def browse(tmp_path):
    """Returns a page's document as Chromium has built it. No name but loopback's resolves."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")

    def browse(url):
        command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
        command += ["--disable-background-networking", "--disable-component-update"]
        command += [
            "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        ]
        command += [
            f"--user-data-dir={tmp_path}/profile",
            "--virtual-time-budget=5000",
            "--dump-dom",
        ]
        return subprocess.run([*command, url], capture_output=True, text=True, timeout=120).stdout

    return browse


def test_the_pages_in_a_browser(server, browse):
    server.call("/v2/models/relu/infer", REQUEST).json()
    page = browse(f"http://{server.address}/")
    assert "<title>Mini-Infer: models</title>" in page
    assert "<h2>lenet5</h2>" in page and "<td>cpu_conv</td>" in page and "p99 " in page
    assert "Not served" in page and "&lt;b&gt;absent.onnx" in page
    assert "&lt;img src=x" in page and "<img" not in page

    page = browse(f"http://{server.address}/docs")
    assert "POST /v1/embeddings" in page and 'id="InferenceRequest"' in page


def test_another_sites_page_cannot_call_it_from_a_browser(server, browse, tmp_path):
    (tmp_path / "index.html").write_text(
        f"""<script>
        const request = {{method: "POST", mode: "no-cors", body: "{{}}"}};
        fetch("http://{server.address}/v2/models/lenet5/infer", request)
          .then(() => document.title = "it was " + "answered");
        </script>"""
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = browse(f"http://other.example:{site.server_port}/")
        site.shutdown()

    assert "it was answered" in page
    assert server.metric("requests_total", model="lenet5") == 0
