"""A real PostgreSQL on loopback, which a test can kill, hang and start again."""

import contextlib
import csv
import io
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS, REPOSITORY, wait_until

UNPACKED = REPOSITORY / "build/postgresql"
PASSWORD = "s3cret-of-the-tests"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "dynamic_shared_memory_type": "mmap",  # a kill then leaves nothing in /dev/shm
    "shared_buffers": "16MB",
    "fsync": "off",  # only processes are killed, never the machine
    "jit": "off",
}


def program_under(root, name="postgres"):
    return max(root.glob(f"usr/lib/postgresql/*/bin/{name}"), default=None)


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def children_of(pid):
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                children.append(int(stat.parent.name))
    return children


class Postgres:
    """It keeps its port while it is down. PostgreSQL refuses root, so root runs it as nobody."""

    def __init__(self, folder, port):
        self.folder, self.port, self.process = folder, port, None
        self._numbers = itertools.count(1)
        self._reused = None
        self._account = {}
        root = UNPACKED if program_under(UNPACKED) else Path("/")
        if not program_under(root):
            pytest.skip("there is no PostgreSQL; tests/run.sh unpacks it into build/postgresql")
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            if root == UNPACKED:  # the checkout may be closed to other users
                root = shutil.copytree(root, folder / "root", True, copy_function=link_or_copy)
        self._root = root
        self._environment = {"PGPASSWORD": PASSWORD, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}
        if root != Path("/"):
            libraries = {str(path.parent) for path in root.glob("**/lib*.so.*")}
            self._environment["LD_LIBRARY_PATH"] = ":".join(libraries)
        self.password_file = folder / "password"
        self.password_file.write_text(PASSWORD + "\n")
        self.password_file.chmod(0o644)
        flags = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256"]
        self.run("initdb", *flags, "--encoding=UTF8", "--no-sync", "data")
        self.start()
        self.run_sql("postgres", f"CREATE ROLE ternd LOGIN PASSWORD '{PASSWORD}'")

    def run(self, program, *arguments, stdin=""):
        result = subprocess.run(
            [self._program(program), *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
            **self._process_options(),
        )
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed: {result.stderr}")
        return result.stdout

    def url(self, name, user="ternd"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{name}"

    def run_sql(self, name, script, user="postgres"):
        flags = ["--no-psqlrc", "--quiet", "--csv", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return self.run("psql", *flags, self.url(name, user), stdin=script)

    def new_database(self, options=""):
        name = f"usage{next(self._numbers)}"
        self.run_sql("postgres", f"CREATE DATABASE {name} OWNER ternd {options}")
        return Database(self, name)

    def empty_database(self):
        """The same one each time, since a database is hundreds of files."""
        self._reused = self._reused or self.new_database()
        name = self._reused.name
        self.run_sql(name, f"DROP OWNED BY ternd; ALTER DATABASE {name} RESET ALL")
        return self._reused

    def start(self):
        """Returns once it takes connections. It may be running already."""
        wait_until(self._start_and_probe, "PostgreSQL")

    def stop(self):
        if self._is_running():
            self.thaw()
            self.process.send_signal(signal.SIGINT)
            self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.freeze()
        self._signal(children_of(self.process.pid), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def freeze(self):
        """It then neither answers nor refuses."""
        self.process.send_signal(signal.SIGSTOP)
        self._signal(children_of(self.process.pid), signal.SIGSTOP)

    def thaw(self):
        if self._is_running():
            self._signal([*children_of(self.process.pid), self.process.pid], signal.SIGCONT)

    @staticmethod
    def _signal(pids, number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    # A client that is installed is not unpacked with the server.
    def _program(self, name):
        return program_under(self._root, name) or program_under(Path("/"), name)

    def _process_options(self):
        return {"cwd": self.folder, "env": self._environment, **self._account}

    def _is_running(self):
        return self.process is not None and self.process.poll() is None

    # After a kill, it refuses to start until the last of the old processes has gone.
    def _start_and_probe(self):
        log = self.folder / "log"
        if not self._is_running():
            if self.process is not None and self.process.returncode == 1:
                assert "still in use" in log.read_text(), log.read_text()
            flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
            command = [self._program("postgres"), "-D", "data", "-p", str(self.port), *flags]
            with log.open("w") as output:
                self.process = subprocess.Popen(command, stderr=output, **self._process_options())
        return "ready to accept connections" in log.read_text(errors="replace")


class Database:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = server.url(name)
        self.password = PASSWORD
        self.flags = ["--cluster-database", self.url]
        self.flags += ["--cluster-password-file", server.password_file]

    def rows(self, script):
        """Runs SQL as the replicas' role, and gives tuples of texts."""
        text = self.server.run_sql(self.name, script, user="ternd")
        return [tuple(row) for row in csv.reader(io.StringIO(text))]

    def dump(self, *flags):
        return self.server.run("pg_dump", "--no-owner", *flags, self.url)


@contextlib.contextmanager
def running_postgres():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="ternd-postgres-") as folder, socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        server = Postgres(Path(folder), holder.getsockname()[1])
        try:
            yield server
        finally:
            server.stop()


def wait_connected(server, is_connected=True):
    wait_until(lambda: server.metric("ternd_cluster_connected") == is_connected, "the database")
