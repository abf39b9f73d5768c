import os
import shutil
import subprocess

import pytest

from tests.support.programs import ROOT


def call(*command, **options):
    """With none of the variables that lead to this checkout."""
    names = [name for name in os.environ if not name.startswith(("GRAFTWORK_", "PYTHON", "LD_"))]
    environment = {name: os.environ[name] for name in names} | options.pop("env", {})
    result = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The URL of a repository with the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    call("git", "init", "--initial-branch", "main", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=folder)
    return folder.as_uri()
