"""The safetensors reader and writer, and Hugging Face folders."""

import json
import shutil
import signal
import struct
from pathlib import Path

import pytest
import safetensors

from tests.support.checkpoints import (
    INDEX,
    TWO_FOUR,
    assert_same_values,
    config_of,
    load,
    random,
    save,
    save_folder,
    two_four,
)
from tests.support.models import files_in
from tests.support.programs import graftwork, refusal, run, with_faults

BITS = {
    4: ["F4"],
    6: ["F6_E2M3", "F6_E3M2"],
    8: ["BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"],
    16: ["I16", "U16", "F16", "BF16"],
    32: ["I32", "U32", "F32"],
    64: ["C64", "F64", "I64", "U64"],
}
SHARDS = [{"a.weight": two_four(64, 64), "a.bias": random(64)}, {"b.weight": two_four(32, 64)}]


def entry(dtype="U8", shape=(2,), offsets=(0, 2)):
    return {"dtype": dtype, "shape": list(shape), "data_offsets": list(offsets)}


def file_bytes(header, data=b"ab"):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def header_of(path):
    content = Path(path).read_bytes()
    length = struct.unpack("<Q", content[:8])[0]
    return json.loads(content[8 : 8 + length]), 8 + length


def test_every_dtype_and_the_metadata_come_back_aligned():
    header, data = {"__metadata__": {"format": "pt", "naïve": '"\n'}}, b""
    for bits, names in BITS.items():
        for name in names:
            count = 4 if bits < 8 else 3
            content = bytes(range(len(data) % 100, len(data) % 100 + count * bits // 8))
            header[f"é {name}"] = entry(name, [count], [len(data), len(data) + len(content)])
            data += content
    header["empty"] = entry("F32", [0, 3], [0, 0])
    Path("in.safetensors").write_bytes(file_bytes(header, data))
    graftwork("decompress", "in.safetensors", "-o", "out.safetensors")

    before, after = (
        dict(safetensors.deserialize(Path(f"{n}.safetensors").read_bytes())) for n in ("in", "out")
    )
    assert after == before
    written, start = header_of("out.safetensors")
    assert written["__metadata__"] == header["__metadata__"]
    for bits, names in BITS.items():
        assert all(
            (start + written[f"é {n}"]["data_offsets"][0]) % max(bits // 8, 1) == 0 for n in names
        )
    assert len(graftwork("inspect", "out.safetensors", "--show", "weights")["weights"]) == 23


def test_a_file_of_one_dtype_comes_back_byte_for_byte():
    path = save({"b": random(4, 4), "a": random(2)}, metadata={"format": "pt"})
    graftwork("decompress", path, "-o", "out.safetensors")
    assert Path("out.safetensors").read_bytes() == path.read_bytes()


FILES = {
    "plain": (file_bytes({"t": entry()}), None),
    "no tensors": (file_bytes({}, b""), None),
    "spaces": (file_bytes(b" {}  ", b""), None),
    "null metadata": (file_bytes({"__metadata__": None}, b""), None),
    "extra key": (file_bytes({"t": {**entry(), "more": 1}}), None),
    "cut in the length": (b"\x10\x00\x00", "cut off"),
    "cut in the header": (file_bytes({"t": entry()})[:20], "cut off"),
    "cut in the data": (file_bytes({"t": entry()}, b"a"), "cut off"),
    "bytes left over": (file_bytes({"t": entry()}, b"abc"), "after its last tensor"),
    "huge header": (struct.pack("<Q", 100_000_001) + b"{}", "limit"),
    "gap": (file_bytes({"t": entry(offsets=[1, 3])}, b"abc"), "gap"),
    "overlap": (file_bytes({"t": entry(), "u": entry()}), "overlaps"),
    "backwards": (file_bytes({"t": entry(offsets=[2, 0])}), "data_offsets"),
    "wrong size": (file_bytes({"t": entry("F32")}), "holds 2 bytes"),
    "half a byte": (file_bytes({"t": entry("F4", [3])}), "whole number of bytes"),
    "overflow": (file_bytes({"t": entry(shape=[2**62, 2**62])}), "limit"),
    "negative": (file_bytes({"t": entry(shape=[-2])}), "shape"),
    "fraction": (file_bytes({"t": entry(shape=[2.0])}), "shape"),
    "unknown dtype": (file_bytes({"t": entry("F7")}), "F7"),
    "not an entry": (file_bytes({"t": 3}), "tensor 't'"),
    "numeric metadata": (file_bytes({"__metadata__": {"a": 1}}, b""), "metadata"),
    "bad JSON": (file_bytes(b'{"t": '), "JSON"),
    "NUL padding": (file_bytes(b"{}\0", b""), "JSON"),
    "bad UTF-8": (file_bytes(b'{"\xff": 1}'), "JSON"),
    "deep": (file_bytes(b'{"t":' + b"[" * 100000), "nested"),
}


@pytest.mark.parametrize("case", FILES)
def test_it_accepts_what_safetensors_accepts(case):
    content, named = FILES[case]
    Path("in.safetensors").write_bytes(content)
    if named is None:
        safetensors.deserialize(content)
        assert graftwork("check", "in.safetensors")["valid"]
        return
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(content)
    assert named in refusal("decompress", "in.safetensors", "-o", "out.safetensors")


def test_a_name_given_twice_is_refused():
    """The format forbids it, though its own library takes the last."""
    twice = json.dumps({"t": entry(), "u": entry()}).replace('"u"', '"t"').encode()
    Path("in.safetensors").write_bytes(file_bytes(twice))
    assert "'t' twice" in refusal("check", "in.safetensors")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_folder_comes_out_as_a_folder(newline):
    folder = save_folder(*SHARDS)
    config = '{\n    "z": 1e-05,\n    "limit": [0.0, Infinity],\n    "a": "\\u00e9"\n}\n'.replace(
        "\n", newline
    )
    extras = {
        "config.json": config,
        "tokenizer.json": "{}",
        "sub/dir/x.txt": "x",
        ".git/HEAD": "ref",
    }
    for name, text in extras.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    graftwork("compress", "in/", "-o", "deep/small/", "--format", TWO_FOUR)
    assert "a.compressed" in load("deep/small")
    assert json.loads(Path("deep/small", INDEX).read_text())["metadata"]["note"] == "kept"
    assert all(
        header_of(file)[0]["__metadata__"] == {"format": "pt"}
        for file in Path("deep/small").glob("*.safetensors")
    )
    report = graftwork("inspect", "deep/small")
    assert (report["compressed"], report["declared_format"]) == ({TWO_FOUR: 2}, TWO_FOUR)
    assert report["tensors"] == {"float32": {"tensors": 3, "bytes": 4 * (64 * 64 + 64 + 32 * 64)}}

    graftwork("decompress", "deep/small", "-o", "back")
    assert_same_values(load("back"), {**SHARDS[0], **SHARDS[1]})
    assert not Path("back/.git").exists()
    for name in extras.keys() - {".git/HEAD", "config.json"}:
        assert Path("back", name).read_bytes() == extras[name].encode()
    assert config_of("back") == json.loads(config)

    graftwork("prune", "in", "-o", "pruned", "--include", "*")
    assert Path("pruned/config.json").read_bytes() == config.encode()


@pytest.mark.parametrize("text", ['"caf\\u00e9 \\ud83d\\ude00"', '"café 😀"'])
def test_an_edited_config_means_the_same_to_python(text):
    numbers = f"NaN, 1, -Infinity, {2**64}, {-(2**63) - 1}, {2**64 - 1}, 1e22, 1.0, -0.0, 5e-324"
    labels = json.dumps({str(label): label / 7 for label in range(30_000)})
    config = (
        f'{{"z": [{numbers}, {{}}, [], null], "NaN \\" 1": {text}, "id2label": {labels}, '
        f'"quantization_config": {{"limit": Infinity}}, "text_config": {{"b": {10**30}, "a": 1}}}}'
    )
    (save_folder(*SHARDS) / "config.json").write_bytes(config.encode())
    graftwork("compress", "in", "-o", "small")
    graftwork("decompress", "small", "-o", "back")
    assert "sparsity_config" in config_of("small")["text_config"]["quantization_config"]
    written = Path("back/config.json").read_bytes()
    assert repr(json.loads(written)) == repr(json.loads(config))
    assert written.isascii() == config.isascii()


def edit_index(change):
    index = json.loads(Path("in", INDEX).read_text())
    change(index["weight_map"])
    Path("in", INDEX).write_text(json.dumps(index))


SECOND = Path("in/model-00002-of-00002.safetensors")
DAMAGE = {
    "missing shard": (lambda: SECOND.unlink(), f"'{SECOND.name}' is missing"),
    "pointer": (
        lambda: SECOND.write_text("version https://git-lfs.github.com/spec/v1"),
        "git lfs pull",
    ),
    "missing index": (lambda: Path("in", INDEX).unlink(), "not one index"),
    "single file beside the index": (
        lambda: save(SHARDS[0], "in/model.safetensors"),
        "whichever is stale",
    ),
    "tensor in two shards": (
        lambda: save({**SHARDS[1], "a.bias": random(1)}, SECOND),
        "in another shard too",
    ),
    "stale index": (
        lambda: edit_index(lambda names: names.update(gone=SECOND.name)),
        "tensor 'gone'",
    ),
    "escaping shard": (
        lambda: edit_index(lambda names: names.update(x="../x")),
        "stay in the model's folder",
    ),
    "escaping link": (
        lambda: Path("in/notes").symlink_to(save({}, "outside").absolute()),
        "leaves the model's folder",
    ),
    "bad config": (
        lambda: Path("in/config.json").write_text("{,}"),
        "config.json: its JSON is invalid",
    ),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_folder(case):
    damage, named = DAMAGE[case]
    save_folder(*SHARDS)
    damage()
    assert named in refusal("compress", "in", "-o", "out")
    assert {path.name for path in Path().iterdir()} <= {"in", "outside"}


def test_an_earlier_output_loses_its_checkpoint_and_nothing_else():
    save_folder({"old.weight": random(4, 4)}, path="out")
    Path("out/.git").mkdir()
    Path("out/.git/HEAD").write_text("mine")
    graftwork("compress", save_folder(*SHARDS), "-o", "out")
    assert "old.weight" not in load("out")
    assert Path("out/.git/HEAD").read_text() == "mine"


def test_a_second_checkpoint_in_the_folder_is_neither_read_nor_dropped():
    for folder in (save_folder(SHARDS[0]), save_folder(SHARDS[1], path="out")):
        save({"x": random(1)}, folder / f"{folder}-1.safetensors")
        index = {"weight_map": {"x": f"{folder}-1.safetensors"}}
        (folder / f"{folder}.safetensors.index.json").write_text(json.dumps(index))
    report = graftwork("compress", "in", "-o", "out")
    assert "a.compressed" in load("out")
    assert Path("out/out-1.safetensors").exists()
    assert "keeps 2 files from before" in report["warnings"][-1]


def test_a_replaced_folder_keeps_its_permissions():
    folder = save_folder(*SHARDS)
    for path in folder.iterdir():
        path.chmod(0o600)
    folder.chmod(0o700)
    graftwork("compress", folder, "-o", folder)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_unsuitable_outputs_are_refused():
    save_folder(*SHARDS)
    Path("documents").mkdir()
    Path("documents/thesis.tex").write_text("x")
    before = files_in()
    assert "no checkpoint" in refusal("compress", "in", "-o", "documents", status=2)
    assert "inside the other" in refusal("compress", "in", "-o", "in/sub", status=2)
    assert "inside the other" in refusal("compress", "in", "-o", ".", status=2)
    assert "is a file" in refusal("compress", "in", "-o", "documents/thesis.tex")
    assert "current folder" in refusal("compress", ".", "-o", ".", cwd="in")
    assert "only to ONNX" in refusal("prune", "in", "-o", "out", "--inline", status=2)
    assert files_in() == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["kill", "full"])
@pytest.mark.parametrize("output", ["work/out", "work/in"])
def test_a_fault_at_each_step(output, kind):
    def prepare():
        shutil.rmtree("work", ignore_errors=True)
        save_folder(*SHARDS, path="work/in")
        return files_in("work/in"), files_in(output)

    command = ["compress", "work/in", "-o", output, "--format", TWO_FOUR]
    original, earlier = prepare()
    graftwork(*command, env=with_faults(log="calls.txt"))
    result, everything = files_in(output), files_in("work")
    for step in range(1, len(Path("calls.txt").read_text().split()) + 1):
        prepare()
        status = run(*command, env=with_faults(at=step, kind=kind)).returncode
        assert status in ([-signal.SIGKILL] if kind == "kill" else [0, 1])
        assert files_in(output) in {0: [result], 1: [earlier]}.get(status, [earlier, result])
        assert output == "work/in" or files_in("work/in") == original
        graftwork(*command)
        assert files_in("work") == everything
