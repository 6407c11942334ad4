# From the checkout: conda env create -f environment.yml && conda activate mrbench
name: mrbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - .
