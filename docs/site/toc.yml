root: README
subtrees:
  - caption: Learn
    entries:
      - glob: notebooks/0*
  - caption: Results
    entries:
      - glob: notebooks/2*
      - glob: results/desk/tables/*
  - caption: Run
    entries:
      - file: REPRODUCE
      - glob: notebooks/1*
  - caption: Manual
    entries:
      - glob: docs/*
      - file: results/README
      - file: CHANGELOG
