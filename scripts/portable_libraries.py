"""Fits conda-forge's shared libraries for a wheel, which must use its host's C++ runtime."""

from __future__ import annotations

import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

# GCC 14 calls this where older compilers call std::terminate, and nothing else in these libraries
# needs its runtime.
NEW_SYMBOL, NEW_VERSION = "__cxa_call_terminate", "CXXABI_1.3.15"
OLD_SYMBOL, OLD_VERSION = "_ZSt9terminatev", "GLIBCXX_3.4"

HOST_LIBRARIES = ("libstdc++.", "libgcc_s.")


# The C++ libraries that PyTorch, TensorFlow or onnx may bring in another version.
CONTESTED = re.compile(
    "6google|4absl|4onnx|3re2|4YAML|3fmt|3hwy|6snappy|6crc32c|7simdutf|descriptor_table_"
)


def symbols_of(binary: Path) -> set[str]:
    with binary.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        return {symbol.name for symbol in table.iter_symbols()}


def rename_symbols(library: Path, new_names: dict[str, str]) -> None:
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{old} {new}\n" for old, new in new_names.items())
        table.flush()
        subprocess.run(["patchelf", "--rename-dynamic-symbols", table.name, library], check=True)


def require_old_version(library: Path) -> None:
    """Makes the entry that asks for the new version ask for the old. patchelf cannot."""
    with library.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        entries, start = {}, section["sh_offset"]
        for needed, versions in section.iter_versions():
            offset = start + needed["vn_aux"]
            for version in versions:
                entries[version.name] = offset, version
                offset += version["vna_next"]
            start += needed["vn_next"]
        (offset, new), (_, old) = entries[NEW_VERSION], entries[OLD_VERSION]
        file.seek(offset)
        file.write(struct.pack("=IHHI", old["vna_hash"], 0, new["vna_other"], old["vna_name"]))


def prepare(source: Path, target: Path) -> None:
    """Fills `target` with links to the libraries, and patched copies of those that need it."""
    target.mkdir()
    for library in source.glob("lib*.so*"):
        if library.name.startswith((*HOST_LIBRARIES, "libonnxruntime")):
            continue
        if library.name.startswith("libhdf5.so"):
            copy_without_curl(library, target)
            continue
        if NEW_VERSION.encode() not in library.read_bytes():
            (target / library.name).symlink_to(library)
            continue
        copy = Path(shutil.copyfile(library, target / library.name))
        require_old_version(copy)
        rename_symbols(copy, {NEW_SYMBOL: OLD_SYMBOL})


def copy_without_curl(library: Path, folder: Path) -> None:
    """libhdf5's driver for S3, which is never asked for, would bring in 40 MB of libraries."""
    copy = Path(shutil.copyfile(library, folder / library.name))
    rename_symbols(copy, {name: "abort" for name in symbols_of(copy) if name.startswith("curl_")})
    subprocess.run(["patchelf", "--remove-needed", "libcurl.so.4", copy], check=True)


def isolate(folder: Path) -> None:
    """Renames the contested symbols of every binary, so that neither side binds to the other's."""
    for path in folder.rglob("*"):
        if not path.is_file() or not path.read_bytes().startswith(b"\x7fELF"):
            continue
        if names := set(filter(CONTESTED.search, symbols_of(path))):
            rename_symbols(path, {name: f"{name}.graftwork" for name in names})
