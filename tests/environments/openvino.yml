# ONNX Runtime with a provider that compiles engines on a CPU. Its wheel lacks the one library of
# OpenVINO that reads them back, so the Makefile adds conda's.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pip
  - libopenvino-ir-frontend 2025.4.1
  - pip:
      - onnxruntime-openvino==1.24.1
