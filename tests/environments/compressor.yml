# llm-compressor, whose bytes `quantize` must give. It pins older libraries than newest.yml has.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pip
  - pytorch >=2.10,<2.11 cpu_generic*
  - pip:
      - llmcompressor==0.15.*
