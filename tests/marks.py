"""Slow tests, and the full sizes of quick ones, run only under RAREPATH_LONG_TESTS."""

import os

import pytest

LONG = bool(os.environ.get("RAREPATH_LONG_TESTS"))
long = pytest.mark.skipif(not LONG, reason="a long test")
