usage:
  mandatory-flags:
    desc: Install the package with `pip install .`, and name your study file.
    flags: --config study=PATH
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: false
