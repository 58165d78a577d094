"""What protects a file still does once a save has replaced it."""

import errno
import os
import struct

import pytest

import pytree_plugins as pt

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"


def acl(user):
    """Return Linux's form of: the owner may write, one other user may read, and nobody else."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except (AttributeError, OSError):
        pytest.skip(f"this file system has no {name}")


@pytest.mark.parametrize(("name", "value"), [(ACCESS, acl(4321)), ("user.origin", b"run 7")])
def test_attributes_are_kept(path, name, value):
    pt.save(1, path)
    set_attribute(path, name, value)
    pt.save(2, path)
    assert (pt.load(path), os.getxattr(path, name)) == (2, value)


def test_a_folders_default_acl_does_not_open_an_old_file(path):
    pt.save(1, path)
    set_attribute(path.parent, DEFAULT, acl(4321))
    pt.save(2, path)
    assert ACCESS not in os.listxattr(path)


def test_where_the_acl_cannot_be_kept_the_group_gains_nothing(path, monkeypatch):
    pt.save(1, path)
    set_attribute(path, ACCESS, acl(4321))

    def refuse(*_):
        raise OSError(errno.ENOSPC, "no room for attributes")

    monkeypatch.setattr(os, "setxattr", refuse)
    pt.save(2, path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_write_protected_file_is_not_replaced(path):
    pt.save("precious", path)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        pt.save("scratch", path)
    assert (pt.load(path), os.listdir(path.parent)) == ("precious", [path.name])


def test_a_file_that_this_user_may_not_write_is_not_replaced(path, monkeypatch):
    pt.save("precious", path)
    monkeypatch.setattr(os, "access", lambda *arguments, **options: False)
    with pytest.raises(PermissionError, match="write-protected"):
        pt.save("scratch", path)
    assert pt.load(path) == "precious"


@pytest.mark.posix
@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_file_that_another_writer_deletes_is_not_taken_for_protected(
    path, monkeypatch, is_made_again
):
    pt.save("old", path)
    access = os.access

    def access_while_deleted(*arguments, **options):
        monkeypatch.setattr(os, "access", access)
        path.unlink()
        answer = access(*arguments, **options)
        if is_made_again:
            path.write_text("another writer's")
        return answer

    monkeypatch.setattr(os, "access", access_while_deleted)
    pt.save("new", path)
    assert os.access is access and pt.load(path) == "new"
