"""Azure Blob Storage, against Azurite on loopback."""

import base64
import json
import uuid

import numpy as np
import pytest

import pytree_plugins as pt
from rollbacks import check_rollback
from servers import free_ports, program, running
from support import assert_same, run_python

KEY = base64.b64encode(b"testing-secret").decode()


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    import adlfs

    (port,) = free_ports(1)
    arguments = [program("azurite-blob", "Azurite, from npm"), "--disableTelemetry", "--silent"]
    arguments += ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--skipApiVersionCheck"]
    options = {
        "connection_string": f"DefaultEndpointsProtocol=http;AccountName=tests;AccountKey={KEY};"
        f"BlobEndpoint=http://127.0.0.1:{port}/tests;"
    }

    def make_container():
        adlfs.AzureBlobFileSystem(**options).mkdir("container")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZURITE_ACCOUNTS", f"tests:{KEY}")
        with running(arguments, tmp_path_factory.mktemp("azurite"), port, make_container):
            yield options


@pytest.fixture
def url():
    return f"az://container/{uuid.uuid4().hex}"


def test_save_load_and_a_failed_upload(azure, url):
    tree = {"large": np.arange(3_000_000), "small": np.ones(3)}
    pt.save(tree, url, storage_options=azure)

    def fail_late(done, total):
        assert done < 20_000_000

    with pytest.raises(AssertionError):
        pt.save(np.ones(3_000_000), url, storage_options=azure, progress=fail_late)
    assert_same(pt.load(url, storage_options=azure), tree)
    assert_same(pt.load(url, select="small", storage_options=azure), tree["small"])


def test_after_a_listing_what_another_process_wrote_still_loads(azure, url):
    steps = pt.Checkpoints(url, keep=2, storage_options=azure)
    steps.save(1, "short")
    assert steps.steps() == [1]
    code = """
        import json
        steps = pt.Checkpoints(sys.argv[1], storage_options=json.loads(sys.argv[2]))
        steps.load()
        for step in (1, 2):
            steps.save_async(step, "long" * 99)
    """
    run_python(code, url, json.dumps(azure))
    assert [pt.load(steps.path(n), storage_options=azure) for n in (1, 2)] == ["long" * 99] * 2
    steps.save(3, 0)
    assert steps.steps() == [2, 3]


def test_a_rollback(azure, url):
    check_rollback(url, storage_options=azure)


def test_a_file_of_several_writes(azure, url):
    pt.save(array := np.arange(9_000_000), url, storage_options=azure)
    assert_same(pt.load(url, storage_options=azure), array)
