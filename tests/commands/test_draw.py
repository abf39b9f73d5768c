"""draw, read back by Graphviz and by a browser."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from tests.support import models, real_models
from tests.support.models import build, normal, save
from tests.support.programs import graftwork, refusal

pytestmark = pytest.mark.slow

TOOLS = Path(sys.executable).parent
DOT = ["--graphviz", TOOLS / "dot"]
HOSTILE = '</script><img src=x onerror="document.title=1">\\N &amp; é'


def sample():
    model = build(
        """g (float[n, 8] x, bool c) => (float[n, 8] y) {
             ["/enc/0/fc/MatMul"] a = MatMul(x, sparse)  ["/enc/0/Relu"] b = Relu(a)
             ["/enc/1/MatMul"] d = MatMul(b, dense)  ["/enc/1/Mine"] e = trt.Mine(d)
             ["/head/If"] y = If(c) <then_branch = t () => (float[n, 8] o) { o = Neg(e) },
                                     else_branch = f () => (float[n, 8] p) { p = Abs(x) }> }""",
        sparse=models.pruned(normal(8, 8), 0),
        dense=normal(8, 8),
    )
    model.graph.initializer[1].name = model.graph.node[2].input[1] = HOSTILE
    model.graph.input[1].name = model.graph.node[4].input[0] = HOSTILE + "c"
    return save(model)


def drawn(path, *flags):
    """The boxes by name, the clusters' labels and the edges' labels, as Graphviz reads them."""
    graftwork("draw", path, "-o", "m.dot", *flags, env={"PATH": ""})
    layout = json.loads(subprocess.check_output([TOOLS / "dot", "-Tjson0", "m.dot"]))
    boxes = {each["tooltip"]: each for each in layout["objects"] if "tooltip" in each}
    clusters = {each["label"] for each in layout["objects"] if each["name"].startswith("cluster")}
    return boxes, clusters, [edge["label"].strip() for edge in layout["edges"]]


def test_modules_types_and_marks():
    boxes, clusters, edges = drawn(sample())
    assert clusters == {"enc", "0", "1", "head"}
    assert edges.count("float32 [n, 8]") >= 5
    assert boxes["/enc/0/fc/MatMul"]["label"].endswith("float32 [8, 8] 2:4")
    assert boxes["/enc/1/MatMul"]["label"].endswith("float32 [8, 8]")
    assert boxes["/enc/1/Mine"]["label"] == "Mine (plugin)"
    graftwork("strip", "model.onnx", "-o", "s.onnx")
    assert drawn("s.onnx")[0]["/enc/0/fc/MatMul"]["label"].endswith("2:4 stripped")


def test_depth_and_around():
    boxes, _, _ = drawn(sample(), "--depth", 1)
    assert boxes["enc"]["label"] == r"enc\n4 nodes, 512 B, 2:4\nhas plugins"
    assert len(boxes) == 5
    boxes, _, _ = drawn("model.onnx", "--around", "/enc/0/Relu", "--radius", 1)
    assert set(boxes) == {"x", "/enc/0/fc/MatMul", "/enc/0/Relu", "/enc/1/MatMul"}
    assert "did you mean" in refusal("draw", "model.onnx", "-o", "m.dot", "--around", "/enc/0/Rel")


def test_a_weight_that_is_shared_through_an_identity_is_no_box():
    text = 'g (float[8] x) => (float[8] y) { ["same"] v = Identity(w)  ["sum"] y = Add(x, v) }'
    boxes, _, _ = drawn(save(build(text, w=normal(8))))
    assert set(boxes) == {"x", "sum", "y"}


def test_a_deep_model_runs_from_top_to_bottom():
    """The decoder starts before the encoder, and every layer calls one activation."""
    nodes = ['["/net/decoder/embed/Neg"] m0 = Neg(x)']
    nodes += [f'["/net/encoder/Abs_{n}"] m{n + 1} = Abs(m{n})' for n in range(6)]
    layers = [f"net/{half}/layer.{n}" for half in ("encoder", "decoder") for n in range(3)]
    for n, layer in enumerate(layers):
        nodes += [f'["/{layer}/Add"] a{n} = Add({f"h{n - 1}" if n else "x"}, m6)']
        nodes += [f'["/net/shared/act/Relu_{n}"] h{n} = Relu(a{n})']
    model = save(build(f"g (float[2] x) => (float[2] h5) {{ {' '.join(nodes)} }}"))
    graftwork("draw", model, "-o", "m.dot", "--depth", 3)
    layout = json.loads(subprocess.check_output([TOOLS / "dot", "-Tjson0", "m.dot"]))
    boxes = {each["_gvid"]: each for each in layout["objects"] if "pos" in each}
    height = {key: float(box["pos"].split(",")[1]) for key, box in boxes.items()}
    assert all(height[edge["tail"]] > height[edge["head"]] for edge in layout["edges"])
    assert r"Abs\n6 nodes" in [box["label"] for box in boxes.values()]
    for frame in (each for each in layout["objects"] if "nodes" in each):
        inside = [height[key] for key in frame["nodes"]]
        assert sum(min(inside) <= each <= max(inside) for each in height.values()) == len(inside)


def test_modules_come_from_the_dynamo_exporters_scopes_too():
    model = build("g (float[2] x) => (float[2] y) { a = Relu(x)  y = Neg(a) }")
    for node in model.graph.node:
        node.metadata_props.add(
            key="pkg.torch.onnx.name_scopes", value="['', 'net', 'net.layers.0', 'op_1']"
        )
    assert drawn(save(model))[1] == {"net/layers.0"}


def test_a_broken_graph_is_drawn_with_a_warning():
    path = save(build("g (float[2] x) => (float[2] y) { a = Add(x, y)  y = Sub(a, missing) }"))
    assert "missing" in graftwork("draw", path, "-o", "m.dot")["warnings"][0]
    assert len(graftwork("inspect", path)["hash"]) == 64


@pytest.mark.parametrize(("name", "start"), [("m.svg", b"<?xml"), ("m.PNG", b"\x89PNG")])
def test_pictures_need_graphviz(name, start):
    assert "install Graphviz" in refusal("draw", sample(), "-o", name, env={"PATH": ""})
    assert not Path(name).exists()
    graftwork("draw", "model.onnx", "-o", name, *DOT)
    assert Path(name).read_bytes().startswith(start)


def test_the_hash_covers_weights_on_request():
    graftwork("prune", sample(), "-o", "p.onnx", "--external-data-size-threshold", 1)
    graftwork("convert", "p.onnx", "-o", "inline.onnx", "--inline")
    paths = ["model.onnx", "p.onnx", "inline.onnx"]
    assert len({graftwork("inspect", path)["hash"] for path in paths}) == 1
    first, second, third = (graftwork("inspect", path, "--hash-weights")["hash"] for path in paths)
    assert first != second == third


@pytest.fixture
def browser(monkeypatch):
    for name in ("SE_OFFLINE", "SE_AVOID_STATS"):
        monkeypatch.setenv(name, "true")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(TOOLS / "FirefoxApp" / "firefox")
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # It must reach no one.
    options.set_preference("network.proxy.type", 0)
    libraries = f"{TOOLS / 'FirefoxApp'}:{TOOLS.parent / 'lib'}"
    environment = {**os.environ, "HOME": str(Path.cwd()), "LD_LIBRARY_PATH": libraries}
    service = webdriver.FirefoxService(str(TOOLS / "geckodriver"), env=environment)
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1400, 900)
        yield driver


def open_page(browser, path):
    graftwork("draw", path, "-o", "m.html", *DOT)
    browser.get(Path("m.html").absolute().as_uri())
    return lambda selector: browser.find_elements("css selector", selector)


def test_the_page_shows_names_as_text(browser):
    find = open_page(browser, sample())
    assert browser.title == "model.onnx"
    assert [cell.text for cell in find("td:first-child")] == ["sparse", HOSTILE]
    assert find("td:last-child")[0].text == "50% 2:4"
    assert HOSTILE + "c" in [text.text for text in find("svg text")]
    assert not find("img, [src], link")


def test_the_page_of_a_real_model_can_be_searched(browser):
    find = open_page(browser, real_models.minilm("model"))
    assert find("#total")[0].text.startswith("101 of 101 weights")
    (search,) = find("#search")
    search.send_keys("softmax", Keys.ENTER)
    assert (len(find(".found")), find("#count")[0].text) == (6, "2 of 6")
    top = browser.execute_script(
        "return arguments[0].getBoundingClientRect().top", *find(".current")
    )
    assert 0 < top < 900
    search.send_keys(Keys.BACKSPACE * 7)
    find("th[data-key=bytes]")[0].click()
    assert "word_embeddings" in find("td")[0].text
    find("td")[0].click()
    assert "Gather" in find(".current")[0].text
