"""The table that describes a stored tree, and its msgpack form, the document.

Only this package knows the integer codes that a file uses.
"""
