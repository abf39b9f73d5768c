"""Usage: oracle_job compress|decompress INPUT_FOLDER OUTPUT_FOLDER

The job as a user of compressed-tensors would write it, one shard at a time.
"""

from __future__ import annotations

import sys
from pathlib import Path

from safetensors.torch import load_file, save_file

from tests.support.checkpoints import TWO_FOUR, oracle


def main() -> None:
    command, source, target = sys.argv[1:]
    compressor = oracle(TWO_FOUR)
    for shard in sorted(Path(source).glob("*.safetensors")):
        if command == "compress":
            dense = load_file(shard)
            modules = {name.removesuffix(".weight") for name in dense if "_proj" in name}
            result = compressor.compress(dense, modules)
        else:
            result = dict(compressor.decompress(str(shard)))
        save_file(result, Path(target) / shard.name)


if __name__ == "__main__":
    main()
