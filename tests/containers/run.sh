#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../../deploy/build.sh"

folder=$root/build/containers

usage() {
  cat <<EOF
Usage: tests/containers/run.sh try | images [PACKAGE] | test [PYTEST FLAG...]

The steps of \`tests/run.sh containers\`, which installs what they need. All need root.
  try      makes a Debian 12 and starts a container of it, which not every system allows
  images   builds the images in build/containers, and asks no registry for anything. With a .deb, the
           Dockerfiles install that one, and compile nothing
  test     runs the tests of this folder, where nothing but loopback can be reached
EOF
}

# Podman keeps away from the machine's own images and networks. Debian 12's crun does not run where
# both versions of cgroups are mounted, and runc does.
configure_podman() {
  mkdir -p "$folder"
  export CONTAINERS_CONF=$folder/containers.conf CONTAINERS_STORAGE_CONF=$folder/storage.conf
  cat >"$CONTAINERS_STORAGE_CONF" <<EOF
[storage]
driver = "overlay"
graphroot = "$folder/storage"
runroot = "/run/ternd-containers/storage"
EOF
  cat >"$CONTAINERS_CONF" <<EOF
[containers]
cgroups = "no-conmon"
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
runtime = "runc"
tmp_dir = "/run/ternd-containers/engine"
[network]
network_backend = "netavark"
network_config_dir = "/run/ternd-containers/networks"
EOF
}

# make_base RELEASE
# Like Debian's slim images: the minimal variant, less the manuals, where packages start no service.
make_base() {
  ! podman image exists "localhost/$1" || return 0
  say "making Debian $1 with mmdebstrap"
  apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/Ip' >"$folder/apt.conf"
  # shellcheck disable=SC2016
  unshare --mount mmdebstrap --quiet --variant=minbase --aptopt="$folder/apt.conf" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='echo "exit 101" | install /dev/stdin "$1/usr/sbin/policy-rc.d"' \
    "$1" "$folder/base.tar" ${MIRROR:+"$MIRROR"}
  podman import --quiet --change ENV=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    "$folder/base.tar" "localhost/$1" >/dev/null
  rm "$folder/base.tar"
}

# build_image NAME DOCKERFILE CONTEXT [FLAG...]
# Only Docker's format has a place for the health check.
build_image() {
  say "building the image $1; the log is build/containers/$1.log"
  podman build --pull=never --format docker --isolation chroot --network host \
    --tag "localhost/$1" --file "$root/$2" "${@:4}" "$3" &>"$folder/$1.log" ||
    die "$(tail -n 30 "$folder/$1.log")"
}

# A context whose deploy/package.sh finds its work done.
make_prebuilt_context() {
  rm -rf "$folder/prebuilt"
  install -D /bin/true "$folder/prebuilt/deploy/package.sh"
  mkdir -p "$folder/prebuilt/build/packages"
}

make_images() {
  local name packages=$folder/prebuilt/build/packages
  make_base bookworm
  make_base trixie
  for name in compiler haproxy postgres prometheus; do
    build_image "$name" tests/containers/stand-ins.Dockerfile "$root/tests/containers" --layers --target "$name"
  done
  podman tag localhost/bookworm docker.io/library/{debian:12-slim,ubuntu:24.04}
  make_prebuilt_context
  if (($# > 0)); then
    cp "$1" "$packages"
    build_image cpu deploy/docker/cpu.Dockerfile "$folder/prebuilt"
  else
    # --from replaces only the first stage's base, with one that also has ccache.
    local cache flags
    cache=$(ccache --get-config cache_dir) && mkdir -p "$cache"
    flags=(--layers --from localhost/compiler --volume "$cache:/ccache")
    build_image package deploy/docker/cpu.Dockerfile "$root" "${flags[@]}" --target build
    build_image cpu deploy/docker/cpu.Dockerfile "$root" "${flags[@]}"
    cp "$(podman image mount localhost/package)"/src/build/packages/*.deb "$packages"
    podman image unmount localhost/package >/dev/null
  fi
  build_image cuda deploy/docker/cuda.Dockerfile "$folder/prebuilt" --from localhost/bookworm
  podman image prune --force >/dev/null
}

# Whatever the command starts, mounts or routes ends with it, and the host never sees it. The shell
# stays as the first process, which reaps orphans.
isolated() {
  unshare --net --pid --fork --kill-child --mount-proc \
    sh -ec 'mount -t tmpfs tmpfs /run; ip link set lo up; "$@" & wait $!' sh "$@"
}

try_container() {
  make_base bookworm
  isolated podman run --rm --pull=never --cgroup-parent . localhost/bookworm true
}

run_tests() {
  cd "$root"
  PYTHONPATH=$root/tests/e2e:$root/tests/containers isolated build/venv/bin/pytest tests/containers "$@"
}

case ${1:-} in
  -h | --help) usage && exit ;;
  try | images | test) ((EUID == 0)) || die "it needs root" ;;
  *) usage >&2 && exit 1 ;;
esac
configure_podman
case $1 in
  try) try_container ;;
  images) make_images "${@:2}" ;;
  test) run_tests "${@:2}" ;;
esac
