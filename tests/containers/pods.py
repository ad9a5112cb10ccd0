"""Runs pods as Podman containers, in place of a node. It knows only the fields that ours use."""

import base64
import os
import re

from podman import start_container

NETWORK = "pods"
STAND_INS = {
    "registry.example.com/ternd:cuda": "localhost/cuda",
    "haproxy:3.0": "localhost/haproxy",
    "postgres:17": "localhost/postgres",
}


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


def names_of(pod, services):
    """What the cluster's DNS would call it."""
    for name, service in services.items():
        if selects(service["spec"]["selector"], pod):
            yield name
            if pod["spec"].get("subdomain") == name:
                namespace = pod["metadata"]["namespace"]
                yield f"{pod['spec']['hostname']}.{name}.{namespace}.svc.cluster.local"


def variables_of(pod):
    values = {}
    for entry in pod["spec"]["containers"][0].get("env", []):
        if "valueFrom" in entry:
            section, field = entry["valueFrom"]["fieldRef"]["fieldPath"].split(".")
            values[entry["name"]] = pod[section][field]
        else:
            values[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda m: values[m[1]], entry["value"])
    return values


def make_volume(folder, volume, group, objects):
    """With the owner and the modes that the kubelet gives."""
    files = {}
    folder.mkdir(parents=True)
    os.chown(folder, 0, group)
    folder.chmod(0o777 if "emptyDir" in volume else 0o2775)
    if "persistentVolumeClaim" in volume:
        (folder / "lost+found").mkdir()
    elif "configMap" in volume:
        files = objects["configmaps"][volume["configMap"]["name"]]["data"]
    elif "secret" in volume:
        encoded = objects["secrets"][volume["secret"]["secretName"]]["data"]
        files = {name: base64.b64decode(text).decode() for name, text in encoded.items()}
    for name, text in files.items():
        (folder / name).write_text(text)


def start_pod(pod, objects, folder, *flags):
    name, spec = pod["metadata"]["name"], pod["spec"]
    (container,) = spec["containers"]
    security = spec["securityContext"]
    group = security.get("fsGroup", 0)
    flags = [*flags, "--name", name, "--network", NETWORK, "--group-add", group]
    flags += ["--cap-drop=all", "--security-opt=no-new-privileges"]
    flags += ["--read-only", "--read-only-tmpfs=false", "--image-volume=ignore"]
    if "runAsUser" in security:
        flags += ["--user", f"{security['runAsUser']}:{security.get('runAsGroup', 0)}"]
    flags += [f"--network-alias={each}" for each in names_of(pod, objects["services"])]
    flags += [f"--env={key}={value}" for key, value in variables_of(pod).items()]
    for volume in spec["volumes"]:
        make_volume(folder / name / volume["name"], volume, group, objects)
    for mount in container["volumeMounts"]:
        mode = "ro" if mount.get("readOnly") else "rw"
        flags.append(f"--volume={folder / name / mount['name']}:{mount['mountPath']}:{mode}")
    start_container(*flags, STAND_INS[container["image"]], *container.get("args", []))
