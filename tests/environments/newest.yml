# The newest releases, which users have. Each test_newest_*.py needs them, and the Makefile's
# RUNTIME_TESTS run a second time on this ONNX Runtime.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pip
  - pytorch >=2.9,<2.11 cpu_generic*
  - torchvision * cpu*
  - pip:
      - pytest>=9
      - pytest-xdist>=3.6
      - onnx>=1.24
      - onnxruntime>=1.32
      - onnxruntime-genai>=0.18
      - onnxscript>=0.7
      - transformers>=5.27
      - compressed-tensors>=0.21
      - huggingface_hub>=2.8
      - diffusers>=0.43
      - peft>=0.22
      - timm>=1
      - accelerate>=1
      - ml_dtypes>=0.5
      - tensorrt-rtx>=1.7
