"""The examples that the files of `tests/released` hold: `of_<name>` has those of `<name>-1`.

Each module has `examples()`, which builds them afresh by name, and `check(loaded, example)`.
A file never changes, so neither may an example that it holds, nor the name of a class here.
"""
