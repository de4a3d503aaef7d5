"""The only code that knows the stored formats of runs, which results/README.md describes."""
