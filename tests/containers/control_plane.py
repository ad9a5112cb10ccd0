"""A real Kubernetes with no node: etcd, the API server, and the controllers that make pods."""

import json
import os
import secrets
import subprocess

from podman import conda_program, poll, run

ETCD = "http://127.0.0.1:2379"
CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount,horizontalpodautoscaling,disruption"


class ControlPlane:
    """Its one namespace admits only what the strictest Pod Security standard allows.

    Make it within `run_isolated`, which also ends its programs.
    """

    def __init__(self, folder):
        assert os.getpid() == 1
        self._folder = folder
        self._processes = []
        token = secrets.token_hex()
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "accounts.key")
        self.kubectl("config", "set-credentials", "admin", f"--token={token}")
        server = ["--server=https://127.0.0.1:6443", "--certificate-authority=apiserver.crt"]
        self.kubectl("config", "set-cluster", "test", *server)
        context = ["--cluster=test", "--user=admin", "--namespace=serving"]
        self.kubectl("config", "set-context", "test", *context)
        self.kubectl("config", "use-context", "test")

        self._start("etcd", f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}")
        self._start(
            "kube-apiserver",
            f"--etcd-servers={ETCD}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1:6443",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        poll(self._is_ready, "the API server")
        self._start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            f"--controllers={CONTROLLERS}",
        )
        self.kubectl("create", "namespace", "serving")
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", "serving", *labels)

    def kubectl(self, *arguments, **options):
        """A warning, such as that of a deprecated field, is a failure."""
        command = [conda_program("kubernetes", "kubectl"), "--kubeconfig=kubeconfig"]
        command += ["--warnings-as-errors", *arguments]
        return run(*command, cwd=self._folder, env={"HOME": str(self._folder)}, **options)

    def apply(self, folder):
        return self.kubectl("apply", "--validate=strict", "--kustomize", folder)

    def get(self, kind):
        items = json.loads(self.kubectl("get", kind, "--output=json"))["items"]
        return {item["metadata"]["name"]: item for item in items}

    def _start(self, name, *arguments):
        command = [conda_program("kubernetes", name), *arguments]
        with (self._folder / f"{name}.log").open("w") as log:
            self._processes.append(
                subprocess.Popen(command, cwd=self._folder, env={}, stdout=log, stderr=log)
            )

    def _is_ready(self):
        assert all(each.poll() is None for each in self._processes), f"see {self._folder}/*.log"
        try:
            return self.kubectl("get", "--raw=/readyz") == "ok"
        except AssertionError:
            return False
