"""Every use of another library's or the interpreter's internals. tests/sdk/test_compat.py has a
test for each, which fails when a release changes what it relies on."""
