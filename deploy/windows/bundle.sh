#!/usr/bin/env bash
# Packs a build for Windows with all that it needs, and prints the zip's path.
# Usage: deploy/windows/bundle.sh BUILD_FOLDER FOLDER
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../build.sh"
# shellcheck source=deploy/windows/tools.sh
source "$root/deploy/windows/tools.sh"

(($# == 2)) || die "it takes the build's folder, and the folder for the zip"
built=$1
destination=$2

add_licences() {
  local package
  cp -r "$windows_tools/licenses" "$top"
  cp -rL "$windows_tools/gcc/share/licenses" "$top/licenses/gcc-runtime"
  for package in "${windows_sources[@]}"; do
    cp "$windows_tools/sources/$package/debian/copyright" "$top/licenses/$package.txt"
  done
  for package in libboost1.81-dev libcli11-dev libfmt-dev libspdlog-dev libvulkan-dev libxxhash-dev; do
    cp -L "/usr/share/doc/$package/copyright" "$top/licenses/${package%-dev}.txt"
  done
  cp -rL /usr/share/common-licenses "$top/licenses/common-licenses"
  cp "$root/LICENSE" "$top/licenses/ternd.txt"
  # The LGPL asks for the source too.
  mkdir "$top/licenses/libexif-source"
  cp "$windows_tools"/sources/apt/libexif_* "$top/licenses/libexif-source"
}

name=ternd-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$built/CMakeCache.txt")-windows-x86_64
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
top=$work/$name

mkdir -p "$top" "$destination"
"$mingw-strip" -o "$top/ternd.exe" "$built/ternd.exe"
cp "$built"/*.dll "$top"
sed 's/$/\r/' "$root/deploy/windows/README.txt" >"$top/README.txt"
cp -r "$root/CHANGELOG.md" "$root/config" "$root/docs" "$top"
add_licences

(cd "$work" && zip --quiet --recurse-paths -X archive.zip "$name")
mv "$work/archive.zip" "$destination/$name.zip"
echo "$destination/$name.zip"
