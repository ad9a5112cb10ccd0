"""The Debian 12 of tests/systemd/prepare.sh, booted by QEMU with no network, and a root shell."""

import os
import select
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

# Only a hang runs into it, even under emulation on a busy machine.
GUEST_PATIENCE_SECONDS = 900.0

# The cloud kernel has NVMe built in, so it needs no initrd. Without udev no getty would start.
KERNEL_FLAGS = (
    "root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 mitigations=off "
    "systemd.wants=serial-shell.service systemd.mask=getty.target systemd.mask=timers.target "
    "systemd.default_timeout_start_sec=900"
)


class Machine:
    """`files` appear in /root under their keys. What the machine writes to its disk is dropped."""

    def __init__(self, system: Path, files: Mapping[str, Path], folder: Path) -> None:
        with tarfile.open(folder / "files.tar", "w", dereference=True) as archive:
            for name, path in files.items():
                archive.add(path, name)
        self._console = folder / "console.log"
        self._unread = b""
        command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-nic", "none"]
        command += ["-m", "2G", "-nodefaults", "-display", "none", "-no-reboot", "-snapshot"]
        command += ["-kernel", str(system / "kernel"), "-append", KERNEL_FLAGS]
        command += ["-serial", f"file:{self._console}", "-serial", "stdio"]
        command += ["-device", "nvme,serial=disks"]
        for number, disk in enumerate([system / "disk", folder / "files.tar"], 1):
            command += ["-drive", f"if=none,format=raw,id=disk{number},file={disk}"]
            command += ["-device", f"nvme-ns,drive=disk{number},nsid={number}"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._scripts, self._answers = self._process.stdin, self._process.stdout

    def __enter__(self) -> "Machine":
        try:
            self._receive()  # the shell's sign that it has started
            self.run("tar --extract --file /dev/nvme0n2 --directory /root")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def attempt(self, script: str) -> tuple[int, str]:
        """Gives the exit status of a script for `bash -e`, and all that it printed."""
        # Straight to the port, which is a terminal, programs would add colours and pagers.
        self._scripts.write(f"{{ {script}\n}} 2>&1 | cat\0".encode())
        self._scripts.flush()
        return self._receive()

    def run(self, script: str) -> str:
        status, output = self.attempt(script)
        assert status == 0, f"{script}\n{output}"
        return output

    def _receive(self) -> tuple[int, str]:
        while self._unread.count(b"\0") < 2:
            is_ready = select.select([self._answers], [], [], GUEST_PATIENCE_SECONDS)[0]
            data = os.read(self._answers.fileno(), 1 << 16) if is_ready else b""
            if not data:
                self._process.kill()  # or a late answer would be taken for the next script's
            assert data, f"the machine does not answer:\n{self._console.read_text()[-4000:]}"
            self._unread += data
        output, status, self._unread = self._unread.split(b"\0", 2)
        return int(status), output.decode(errors="replace").strip()
