import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest

import pytree_plugins as pt
from jax_plugin.jax_sharded_checks import CHECKS
from support import ROOT, run_python

ON_THE_CPU = {"JAX_PLATFORMS": "cpu"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sharded")


@pytest.fixture(scope="module")
def failures(folder):
    process = run_python(
        """
        import json, traceback
        import jax
        import pytree_plugins_jax

        pt.tree_leaves([object()])
        # This raises if loading the plugin has started JAX's backends.
        jax.config.update("jax_num_cpu_devices", 4)
        from jax_plugin.jax_sharded_checks import CHECKS, sharding

        failures = dict.fromkeys(CHECKS)
        for name, check in CHECKS.items():
            try:
                check()
            except BaseException:
                failures[name] = traceback.format_exc()
        pt.save(jax.ShapeDtypeStruct((2,), "int8", sharding=sharding("x")), sys.argv[1])
        print(json.dumps(failures))
        """,
        folder / "struct",
        env=ON_THE_CPU,
    )
    return json.loads(process.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", CHECKS)
def test_on_four_devices(name, failures):
    assert failures[name] is None, failures[name]


@pytest.mark.skipif(len(jax.devices("cpu")) > 3, reason="needs fewer devices than the file names")
def test_a_struct_whose_devices_are_absent_keeps_its_axes_and_its_spec(failures, folder):
    with pytest.warns(UserWarning, match="cpu:3.*without its devices"):
        struct = pt.load(folder / "struct")
    assert (struct.shape, struct.dtype, struct.sharding.spec) == ((2,), "int8", jax.P("x"))
    assert type(struct.sharding.mesh) is jax.sharding.AbstractMesh
    assert struct.sharding.mesh.size == 4
    assert pt.loads(pt.dumps(struct)) == struct
    assert pt.loads(pt.dumps(jax.numpy.ones(2, "int8")), like=struct).tolist() == [1, 1]


def test_the_manual_runs_as_printed(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/jax.md").read_text(), re.DOTALL)
    assert blocks
    run_python("\n".join(blocks), env={**ON_THE_CPU, "JAX_NUM_CPU_DEVICES": "4"}, cwd=tmp_path)


def test_an_array_that_spans_processes_fails_a_plain_save_and_serves_as_a_template():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    code = """
        import jax, numpy as np, pytest

        # No collective is needed, and gloo would listen on the host's own address.
        jax.config.update("jax_cpu_collectives_implementation", None)
        address, rank = sys.argv[1], int(sys.argv[2])
        jax.distributed.initialize(
            address, 2, rank, coordinator_bind_address=address,
            cluster_detection_method="deactivate", initialization_timeout=100,
        )
        spanning = jax.NamedSharding(jax.make_mesh((2,), ("x",)), jax.P("x"))
        whole = np.arange(4, dtype=np.int32)
        array = jax.make_array_from_callback((4,), spanning, whole.__getitem__)
        with pytest.raises(pt.UnsupportedTypeError, match=r"\\['w'\\].*spans several processes"):
            pt.dumps({"w": array})
        array = pt.loads(pt.dumps(whole), like=array)
        print(pt.loads(pt.dumps(array.addressable_data(0))).tolist())
        """
    with ThreadPoolExecutor(2) as pool:
        ranks = [pool.submit(run_python, code, address, n, env=ON_THE_CPU) for n in range(2)]
    assert [rank.result().stdout.splitlines()[-1] for rank in ranks] == ["[0, 1]", "[2, 3]"]
