# Formatters change their output between major versions, so those are fixed.
channels:
  - conda-forge
dependencies:
  - clang-format 22.*
  - clang-tools 22.*
  - clang 22.*
  - compiler-rt 22.* # For the sanitizers and libFuzzer.
  - ruff
  - mypy
