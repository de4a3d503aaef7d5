"""The paper, with no file I/O. Read evolution.py (Algorithm 1), mutation.py (Algorithm 2), then td3.py."""
