"""Hosts on a network of their own: each has its own name, processes and temporary folder."""

import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil
from commands import start

# Runs its arguments in a new network namespace, after bringing up the loopback interface.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", sys.executable, "-c"),
    "import fcntl, os, socket, struct, sys;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41));"
    "os.execvp(sys.argv[1], sys.argv[1:])",
]
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
OWN_HOST = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts"]


def works(command):
    return (
        bool(shutil.which(command[0]))
        and subprocess.run([*command, "true"], capture_output=True).returncode == 0
    )


def after(steps, command):
    """The command, once these lines of shell have succeeded."""
    return ["sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh", *command]


def mounted(path, options="size=1g"):
    return f"mount -t tmpfs -o {options} tmpfs {shlex.quote(str(path))}"


class Network:
    def __init__(self, **environment):
        self.environment = {"HOME": "/mnt", "TMPDIR": "/mnt"} | environment
        self.processes = [start([*ISOLATED, "sh", "-c", "echo up; exec sleep 3600"])]
        self.processes[0].stdout.readline()

    def host(self, name, command, steps=(), **environment):
        """Killing the process that this returns is like pulling the host's plug."""
        enter = ["nsenter", f"--target={self.processes[0].pid}", "--user", "--net", "--preserve-credentials"]
        prepared = after([f"hostname {name}", mounted("/mnt"), *steps], command)
        self.processes.append(start([*enter, *OWN_HOST, *prepared], **self.environment | environment))
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.communicate()
