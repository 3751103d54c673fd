"""The only place that starts a Ray head: with its requests off, where there is loopback alone.

In Ray 2.61, `get_cluster_config_to_report` asks the metadata addresses only where
~/ray_bootstrap_config.yaml is missing, and `_report_disabled_usage_sync` sends nothing for a head
that `ray.init` started. A node asks Google's address only if it finds a TPU.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pytest

# The releases whose source was read. Read another's before you add it.
CHECKED = ("2.61.",)
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc"]
ISOLATED += ["--kill-child", "sh", "-c", 'ip link set lo up && "$@"', "sh"]


def audit_on_two_nodes(root):
    version = next((found.version for found in metadata.distributions(name="ray")), "none")
    if not version.startswith(CHECKED):
        pytest.skip(f"it is not known how to keep Ray (version: {version}) from calling out")
    if any(Path("/dev").glob("accel*")) or Path("/dev/vfio").is_dir():
        pytest.skip("Ray asks a metadata address on a machine that may have a TPU")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("a Ray head needs a network namespace of its own, and none can be made here")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
        environment |= {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [*ISOLATED, sys.executable, __file__, root]
        subprocess.run(command, env=environment, check=True, timeout=600)


def inside(root):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert Path("~/ray_bootstrap_config.yaml").expanduser().is_file()
    import ray
    import toy
    from ray._raylet import GcsClientOptions
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100 << 20}
    paths = {"env_vars": {"PYTHONPATH": os.pathsep.join(sys.path)}}
    head = ray.init("local", include_dashboard=False, runtime_env=paths, **node)
    address = head.address_info["gcs_address"]
    # `Cluster` would start a head of its own, which reports that statistics are off.
    cluster = Cluster()
    cluster.head_node = ray._private.worker._global_node
    cluster.global_state._initialize_global_state(
        GcsClientOptions.create(
            address, None, allow_cluster_id_nil=True, fetch_cluster_id_if_nil=False
        )
    )
    cluster.add_node(**node)
    assert len(ray.nodes()) == 2
    toy.audit_with_a_death(root, "running", only="uncertainty", workers=2)
    assert ray.is_initialized()
    (root / "named.died").touch()  # One death is enough.
    options = {"only": "uncertainty", "ray_address": address, "workers": 1}
    named = f"toy.audit_with_a_death(Path({str(root)!r}), 'named', **{options!r})"
    program = [sys.executable, "-c", f"import toy; from pathlib import Path; {named}"]
    subprocess.run(program, cwd=Path(__file__).parent, check=True)
    ray.shutdown()


if __name__ == "__main__":
    inside(Path(sys.argv[1]))
