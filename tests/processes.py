"""Starting Python in other processes, which connect to each other on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def start(*arguments):
    settings = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": LOOPBACK, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | settings,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """Wait for a process that must succeed, and return what it printed."""
    with process:
        try:
            printed, _ = process.communicate(timeout=600)
        finally:
            process.terminate()
    assert process.returncode == 0, printed
    return printed


def torchrun(processes, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    place = ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", *place]
    return finish(start(*launcher, *arguments))
