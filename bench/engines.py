"""What `engine build` does before TensorRT reads the model."""

from __future__ import annotations

from bench.timing import Command, Settings, copy_command, print_table, run_in_turns
from tests.support.large_models import write_decoder
from tests.support.programs import GRAFTWORK, WITH_STAND_IN, WITH_TENSORRT

# The tests' stand-in ends the worker as its parser starts.
UNTIL_THE_PARSER = [
    "env",
    *(f"{name}={value}" for name, value in WITH_STAND_IN.items()),
    "STAND_IN_CRASH=parse",
    *("sh", "-c", '"$@" 2>&1 | grep -q "crashed while parsing"', "sh"),
]


def run(settings: Settings) -> None:
    folder, output = settings.folder, settings.output / "model.engine"
    large = write_decoder(folder / "large.onnx", 23, 32000, transposed=False)
    tiny = write_decoder(folder / "tiny.onnx", 0, 8, transposed=False)
    build: Command = [*UNTIL_THE_PARSER, GRAFTWORK, "engine", "build", "-o", output, *WITH_TENSORRT]
    commands = {
        "cp": copy_command(sorted(folder.glob("large.onnx*")), settings),
        "starting Python and TensorRT": [*build, tiny],
        "engine build": [*build, large],
    }
    copying, starting, building = (
        each.seconds for each in run_in_turns(commands, settings).values()
    )
    rows = [
        ["cp, s", "Starting the worker, s", "The rest, s", "x cp"],
        [
            f"{each:.2f}"
            for each in (copying, starting, building - starting, (building - starting) / copying)
        ],
    ]
    print_table("engine build on 2.29 GB, until TensorRT's parser starts", rows)
