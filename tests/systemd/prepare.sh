#!/usr/bin/env bash
# Usage: tests/systemd/prepare.sh BUILD_FOLDER
#
# Fills build/systemd for tests/e2e/test_systemd.py: old.deb, the first release's package; new.deb,
# that of BUILD_FOLDER; and kernel and disk, a Debian 12 that has their dependencies. Only new.deb
# is made afresh each time.
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../../deploy/build.sh"

first_release=8cd9a8a
folder=$root/build/systemd

make_old_package() {
  [[ ! -e $folder/old.deb ]] || return 0
  say "building the package of $first_release"
  mkdir -p "$folder/old"
  git -C "$root" archive "$first_release" | tar --extract --directory "$folder/old"
  "$folder/old/deploy/package.sh" >&2
  mv "$folder"/old/build/packages/ternd_*.deb "$folder/old.deb"
  rm -r "$folder/old"
}

make_new_package() {
  rm -rf "$folder/new"
  cpack --config "$1/CPackConfig.cmake" -B "$folder/new" >/dev/null
  mv "$folder"/new/ternd_*.deb "$folder/new.deb"
  rm -r "$folder/new"
}

# The machine has no network, so apt must find all of these installed.
list_machine_packages() {
  local package
  {
    echo curl,linux-image-cloud-amd64,systemd-sysv,tiny-initramfs
    for package in old new; do dpkg-deb --field "$folder/$package.deb" Depends; done
  } | tr , '\n' | awk '{print $1}' | sort -u | paste -sd,
}

make_disk() {
  local packages recipe shell=$root/tests/systemd/serial-shell.service
  packages=$(list_machine_packages)
  recipe="$packages $(sha256sum <"$shell")"
  [[ $(cat "$folder/recipe" 2>/dev/null) != "$recipe" ]] || return 0
  say "making a Debian 12 in ${folder#"$root/"}"
  rm -rf "$folder"/{recipe,disk,system}
  mmdebstrap --quiet --variant=apt --include="$packages" \
    --customize-hook="upload '$shell' /etc/systemd/system/serial-shell.service" \
    bookworm "$folder/system.tar" ${MIRROR:+"$MIRROR"}
  mkdir "$folder/system"
  (cd "$folder" && PATH=$PATH:/sbin fakeroot sh -ec \
    'tar -xf system.tar -C system --exclude "./dev/*"; mke2fs -q -t ext4 -d system disk 2G >/dev/null')
  cp "$folder"/system/boot/vmlinuz-* "$folder/kernel"
  rm -rf "$folder"/system{,.tar}
  echo "$recipe" >"$folder/recipe"
}

mkdir -p "$folder"
make_old_package
make_new_package "$1"
make_disk
