#!/usr/bin/env bash
# unpack_haproxy.sh FOLDER
# Unpacks Debian 13's HAProxy with every library that it needs, so that FOLDER/haproxy runs on
# Debian 12 too. It fails unless that is the version which the Kubernetes manifests name.
set -euo pipefail
manifest=$(dirname "$(readlink -f "$0")")/../../deploy/kubernetes/balancer.yaml
mkdir -p "$1"
cd "$1"

if [[ ! -x haproxy ]]; then
  mkdir -p apt/{lists,archives}/partial apt/none
  touch apt/status
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  mirror=$(apt-get indextargets --no-release-info "Release: $release" | sed -n 's/^Repo-URI: //p')
  keys=/usr/share/keyrings/debian-archive-keyring.gpg
  echo "deb [signed-by=$keys] ${mirror%%$'\n'*} trixie main" >apt/sources.list
  apt=(apt-get -qq -o Dir::State="$PWD/apt" -o Dir::State::Status="$PWD/apt/status"
    -o Dir::Cache="$PWD/apt" -o Dir::Etc::SourceList="$PWD/apt/sources.list"
    -o Dir::Etc::SourceParts="$PWD/apt/none" -o Debug::NoLocking=true)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends haproxy
  for archive in apt/archives/{haproxy,lib,zlib}*.deb; do dpkg-deb --extract "$archive" .; done
  rm -r apt
  loaders=("$PWD"/usr/lib/*-linux-gnu/ld-linux*.so.*)
  printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' \
    "${loaders[0]}" "${loaders[0]%/*}" "$PWD/usr/sbin/haproxy" >haproxy
  chmod +x haproxy
fi

wanted=$(sed -n 's/^ *image: haproxy:\([0-9.]*\).*/\1/p' "$manifest")
found=$(./haproxy -v | sed -n 's/^HAProxy version \([^ ]*\).*/\1/p')
[[ $found == "$wanted".* ]] || {
  echo "the manifests name HAProxy $wanted, but Debian 13 has $found" >&2
  exit 1
}
