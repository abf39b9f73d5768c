"""Install the packages of an environment.yml into a folder.

Uses micromamba, mamba or conda when one is on the PATH, and py-rattler otherwise. This runs before
anything else is installed, so it needs only the standard library.
"""

from __future__ import annotations

import argparse
import asyncio
import importlib.util
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

CHANNEL = "conda-forge"
INSTALLERS = ("micromamba", "mamba", "conda")
RATTLER_REQUIREMENT = "py-rattler>=0.20,<0.31"


@dataclass
class Requirements:
    conda: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)


def parse_requirements(text: str) -> Requirements:
    """Read the `dependencies` list of an environment file, and the `pip` list inside it."""
    requirements = Requirements()
    section = ""
    pip_indent: int | None = None
    for raw_line in text.splitlines():
        line = raw_line.split("#")[0].rstrip()
        entry = line.lstrip()
        if not entry.startswith("-"):
            section = entry.split(":")[0] or section
            continue
        if section != "dependencies":
            continue
        indent = len(line) - len(entry)
        entry = entry[1:].strip()
        if entry == "pip:":
            pip_indent = indent
        elif pip_indent is not None and indent > pip_indent:
            requirements.pip.append(entry)
        else:
            requirements.conda.append(entry)
    return requirements


def find_installer() -> str:
    return next((name for name in INSTALLERS if shutil.which(name)), "rattler")


def install_with_conda(installer: str, specs: list[str], prefix: Path) -> None:
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    subprocess.run([*command, "--override-channels", "--channel", CHANNEL, *specs], check=True)


def find_pip(scratch: Path) -> list[str]:
    """Return the command that runs pip, from a virtual environment if Python has no pip itself."""
    pip = [sys.executable, "-m", "pip"]
    if subprocess.run([*pip, "--version"], capture_output=True, check=False).returncode == 0:
        return pip
    venv = [sys.executable, "-m", "venv", str(scratch)]
    if subprocess.run(venv, capture_output=True, check=False).returncode == 0:
        return [str(scratch / "bin" / "python"), "-m", "pip"]
    sys.exit("error: this Python has no pip. Install it (python3-pip), or micromamba.")


def install_with_rattler(specs: list[str], prefix: Path) -> None:
    library = prefix.parent / "rattler"
    if not (library / "rattler").is_dir() and importlib.util.find_spec("rattler") is None:
        pip = find_pip(prefix.parent / "pip")
        install = ["install", "--quiet", "--target", str(library), RATTLER_REQUIREMENT]
        subprocess.run([*pip, *install], check=True)
    sys.path.insert(0, str(library))
    rattler = importlib.import_module("rattler")

    async def solve_and_install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], specs, virtual_packages=machine)
        await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())

    asyncio.run(solve_and_install())


def install_with_pip(specs: list[str], prefix: Path) -> None:
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    environment = {**os.environ, "PYTHONNOUSERSITE": "1", "PIP_ROOT_USER_ACTION": "ignore"}
    subprocess.run([*pip, *specs], check=True, env=environment)


def main() -> None:
    usual = os.environ.get("GRAFTWORK_INSTALLER") or find_installer()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--installer", choices=[*INSTALLERS, "rattler"], default=usual)
    arguments = parser.parse_args()

    prefix = arguments.prefix.resolve()
    requirements = parse_requirements(arguments.file.read_text(encoding="utf-8-sig"))
    stamp = prefix / ".installed"
    if stamp.is_file() and stamp.read_text() == repr(requirements):
        return
    if (prefix / "conda-meta").is_dir():
        shutil.rmtree(prefix)

    print(f"Installing {arguments.file} into {arguments.prefix} with {arguments.installer}")
    sys.stdout.flush()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    try:
        if arguments.installer == "rattler":
            install_with_rattler(requirements.conda, prefix)
        else:
            install_with_conda(arguments.installer, requirements.conda, prefix)
        if requirements.pip:
            install_with_pip(requirements.pip, prefix)
    except subprocess.CalledProcessError:
        sys.exit(f"error: could not install {arguments.file}; the cause is printed above.")
    stamp.write_text(repr(requirements))


if __name__ == "__main__":
    main()
