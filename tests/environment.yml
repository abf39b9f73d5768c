# The oracles and peers that the tests and benchmarks compare with. The product needs none of them.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pip
  - pytorch >=2.9,<2.11 cpu_generic*
  - torchvision * cpu*
  - graphviz
  - firefox
  - geckodriver
  - gtk3
  - alsa-lib
  - pip:
      - selenium>=4.20
      - pytest>=9
      - onnx==1.22.*
      - onnxruntime==1.24.*
      - polygraphy==0.49.26
      - onnx-graphsurgeon==0.6.1
      - onnxslim>=0.1.70
      - onnxsim>=0.4
      - transformers==4.57.*
      - timm>=1,<2
      - compressed-tensors==0.14.0.1
      - safetensors>=0.8
      - nanobind>=3,<4
      - ray>=2.50,<3
      - ml_dtypes>=0.5
      - accelerate>=1,<2
