"""Calls a function in a child process, so that a crash or a hang is one more outcome."""

import importlib
import os
import pickle
import select
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SECONDS_ALLOWED = 120


class CrashError(Exception):
    pass


class Child:
    """Serves a module's functions. The process starts when needed, and again after a crash."""

    def __init__(self, module):
        self._module, self._process = module, None

    def call(self, function, *arguments):
        if self._process is None:
            folders = [os.environ.get("PYTHONPATH", ROOT), ROOT, ROOT / "build" / "python"]
            path = os.pathsep.join(map(str, folders))
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, self._module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
                cwd=ROOT,
            )
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            if select.select([self._process.stdout], [], [], SECONDS_ALLOWED)[0]:
                return pickle.load(self._process.stdout)
            status = self._process.poll()
        except (EOFError, BrokenPipeError):
            status = self._process.wait()
        self.close()
        if status is None:
            raise CrashError("it hung")
        if status >= 0:
            raise RuntimeError(f"{self._module}.{function} raised; see its standard error")
        raise CrashError(f"it died of {signal.Signals(-status).name}")

    def close(self):
        if self._process is not None:
            with self._process as process:
                process.kill()
            self._process = None


def _serve(module):
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not mix with the answers.
    served = importlib.import_module(module)
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(served, function)(*arguments), answers)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
