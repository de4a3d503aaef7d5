# Only Python comes from conda-forge, whose MuJoCo and Gymnasium differ from the pinned ones.
name: acn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --requirement requirements.txt
      - --editable .
