from __future__ import annotations

import argparse
import shutil
from collections.abc import Callable

from bench import (
    accuracy,
    checkpoints,
    decoders,
    engines,
    folding,
    kernels,
    load_check,
    networks,
    onnx_weights,
    optimizing,
    pipelines,
    plugins,
    quantizing,
    quantizing_onnx,
    saved_models,
    scale,
    segments,
    state_dicts,
)
from bench.timing import Settings
from tests.support.programs import BUILD

SUITES: dict[str, Callable[[Settings], None]] = {
    "kernels": kernels.run,
    "external": onnx_weights.run_external,
    "inline": onnx_weights.run_inline,
    "checkpoints": checkpoints.run,
    "state-dicts": state_dicts.run,
    "quantize": quantizing.run_speed,
    "quantize-accuracy": quantizing.run_accuracy,
    "quantize-onnx": quantizing_onnx.run_speed,
    "quantize-onnx-cost": quantizing_onnx.run_cost,
    "quantize-onnx-accuracy": quantizing_onnx.run_accuracy,
    "decoders": decoders.run_speed,
    "decoders-builder": decoders.run_builder,
    "decoders-gptq": decoders.run_gptq,
    "accuracy": accuracy.run_methods,
    "sparsegpt": accuracy.run_peer,
    "fold-peers": folding.run_peers,
    "fold-scale": folding.run_scale,
    "optimize": optimizing.run_peers,
    "optimize-scale": optimizing.run_scale,
    "pipeline": pipelines.run,
    "load-check": load_check.run,
    "plugins": plugins.run,
    "partition": segments.run,
    "engines": engines.run,
    "networks": networks.run,
    "tensorflow": saved_models.run,
    "recurrent": saved_models.run_recurrent,
    "scale": scale.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=...")
    parser.add_argument("--only", nargs="+", choices=list(SUITES), default=list(SUITES))
    parser.add_argument("--rounds", type=int, default=9, help="runs behind each median")
    parser.add_argument(
        "--peer-seconds", type=int, default=70, help="when to stop a peer; 0 leaves the peers out"
    )
    arguments = parser.parse_args()

    settings = Settings(BUILD / "bench-files", arguments.rounds, arguments.peer_seconds)
    for name in arguments.only:
        try:
            settings.folder.mkdir(parents=True, exist_ok=True)
            SUITES[name](settings)
        finally:
            shutil.rmtree(settings.folder)


if __name__ == "__main__":
    main()
