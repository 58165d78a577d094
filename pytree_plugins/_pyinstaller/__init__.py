"""The hook by which PyInstaller freezes this package. An entry point leads PyInstaller here."""

import os


def hook_folders() -> list[str]:
    """Return the folders in which PyInstaller is to look for hooks."""
    return [os.path.dirname(__file__)]
