# Jobs run in the Python that started Snakemake, since results are keyed by its libraries' versions.
# To take that Python from conda, create this environment and run `pip install .` in it.
name: inference
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.14
  - pip
