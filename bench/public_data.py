"""Text, pictures and speech from Debian's packages: a part to calibrate on, a part to judge by."""

from __future__ import annotations

import gzip
import re
import subprocess
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tests.support.programs import BUILD


def unpacked(package: str) -> Path:
    folder = BUILD / "data" / package
    if not (folder / "usr").is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder], check=True)
    return folder


def texts() -> tuple[str, str]:
    """The halves of Ambrose Bierce's The Devil's Dictionary (1911, public domain)."""
    packed = unpacked("dict-devil") / "usr/share/dictd/devil.dict.dz"
    text = re.sub(r"\s+", " ", gzip.decompress(packed.read_bytes()).decode("latin-1"))[5000:]
    return text[: len(text) // 2], text[len(text) // 2 :]


def as_input(path: Path) -> NDArray[np.float32]:
    picture = Image.open(path).convert("RGBA")
    side = max(picture.size)
    square = Image.new("RGB", (side, side), "white")
    square.paste(picture, ((side - picture.width) // 2, (side - picture.height) // 2), picture)
    pixels = np.asarray(square.resize((224, 224))) / 255
    normalized = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.asarray(normalized.transpose(2, 0, 1), np.float32)


def pictures(first: int, second: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Tux Paint's photographs of animals, food and things."""
    root = unpacked("tuxpaint-stamps-default") / "usr/share/tuxpaint/stamps"
    kinds = ("animals", "food", "household", "clothes", "vehicles", "sports", "hobbies")
    paths = sorted(
        path
        for kind in kinds
        for path in (root / kind).rglob("*.png")
        if not re.search("cartoon|mirror", str(path))
    )
    order = np.random.default_rng(0).permutation(len(paths))[: first + second]
    chosen = np.stack([as_input(paths[index]) for index in order])
    return chosen[:first], chosen[first:]


def speech(count: int) -> list[NDArray[np.float64]]:
    """Clips of 30 s at 16 kHz, of Allison Smith's prompts for Asterisk (CC BY-SA 3.0)."""
    parts = []
    for path in sorted(unpacked("asterisk-core-sounds-en-wav").rglob("*.wav")):
        with wave.open(str(path)) as file:
            parts.append(np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768)
    slow = np.concatenate(parts)[: count * 30 * 8000]
    return np.split(np.interp(np.arange(2 * len(slow)) / 2, np.arange(len(slow)), slow), count)
