"""The tests that every plugin must pass, on all that are installed.

Run them with `pytest --pyargs bench.contracts -k NAME`, or import them into tests of your own.
"""
