"""Every use of another library's or the interpreter's internals.

Each has a test in tests/sdk/recording/test_compat.py that notices a change.
"""
