"""The only code that knows the files under ``results/``, which results/README.md describes."""
