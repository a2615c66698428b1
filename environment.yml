# From the project's root directory: conda env create --file environment.yml
name: altruism
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - c-compiler # Snakemake's dependency `immutables` is built from source.
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
