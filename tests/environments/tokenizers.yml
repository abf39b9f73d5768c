# tokenizers 1, which `pip install tokenizers` gives. transformers still pins an older one.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pip
  - pip:
      - tokenizers>=1
