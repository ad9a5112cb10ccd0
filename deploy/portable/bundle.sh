#!/usr/bin/env bash
# Packs a built program with all that it needs but NVIDIA's driver, and prints the tarball's path.
# Usage: deploy/portable/bundle.sh PROGRAM FOLDER
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../build.sh"

(($# == 2)) || die "it takes the program, and the folder for the tarball"
command -v dpkg-query >/dev/null || die "the libraries' licences are taken from Debian's or Ubuntu's packages"
program=$1
destination=$2

# The package that installed a file, which may have been under /lib or under /usr/lib.
owner_of() {
  local file
  file=$(realpath "$1")
  dpkg-query --search "*${file#/usr}" | sed -n '/^diversion/!{s/[:,].*//p;q}'
}

# add_licence PACKAGE
add_licence() {
  cp -L "/usr/share/doc/$1/copyright" "$top/licenses/$1.txt"
  # shellcheck disable=SC2016
  dpkg-query --show -f '${Package}: ${source:Package} ${source:Version}\n' "$1" >>"$work/sources"
}

# glibc is apart, since the system's own is used wherever it is new enough.
add_libraries() {
  local library libc glibc package folder
  ldd "$program" >"$work/libraries"
  ! grep 'not found' "$work/libraries" >&2 || die "$program needs a library that is not installed"
  libc=$(awk '$1 == "libc.so.6" {print $3}' "$work/libraries")
  glibc=$(owner_of "$libc")
  while read -r library; do
    package=$(owner_of "$library")
    [[ $package == "$glibc" ]] && folder=lib/glibc || folder=lib
    cp -L "$library" "$top/$folder"
    add_licence "$package"
  done < <(grep -o '/[^ ]*' "$work/libraries")
  # The driver needs these, and they must be of one version with the C library.
  cp -L "${libc%/*}"/{libdl.so.2,libpthread.so.0,librt.so.1} "$top/lib/glibc"
  getconf GNU_LIBC_VERSION >"$top/lib/glibc/version"
}

add_other_licences() {
  local header
  for header in CLI/CLI.hpp boost/asio.hpp; do add_licence "$(owner_of "/usr/include/$header")"; done
  add_licence ca-certificates
  cp -rL /usr/share/common-licenses "$top/licenses/common-licenses"
  cp "$root/LICENSE" "$top/licenses/ternd.txt"
  {
    echo "Each package, with the source package and version from which $(
      sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release
    ) built it:"
    sort -u "$work/sources"
  } >"$top/licenses/SOURCES"
}

about=$("$program" --version)
gpus=$(grep -o 'sm_[0-9]*' <<<"$about" | tr -d _ | paste -sd -) || gpus=cpu
name=ternd-$(awk '{print $2; exit}' <<<"$about")-linux-$(uname -m)-$gpus
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
top=$work/$name

mkdir -p "$top"/{lib/glibc,libexec,licenses} "$destination"
strip -o "$top/libexec/ternd" "$program"
install "$root/deploy/portable/launch.sh" "$top/ternd"
install "$root/tests/bench/check_gpu.sh" "$top"
cp "$root/deploy/portable/README.txt" "$top"
cp -r "$root/CHANGELOG.md" "$root/config" "$root/docs" "$top"
# Mozilla's alone: this machine's own bundle may hold private authorities.
awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$top/lib/ca-certificates.crt"
add_libraries
add_other_licences

# gzip is the one compressor that every bare system has.
tar --create --gzip --file "$work/archive" --directory "$work" --sort=name \
  --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX "$name"
mv "$work/archive" "$destination/$name.tar.gz"
echo "$destination/$name.tar.gz"
