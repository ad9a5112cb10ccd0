#!/usr/bin/env bash
# Builds FOLDER/shim.so, with which Debian 12's Intel driver sees a card that is not there. No
# package has it, so it comes from the source of that Mesa.
# Usage: build_intel_shim.sh FOLDER
set -euo pipefail

[[ ! -e $1/shim.so ]] || exit 0
mkdir -p "$1"/{lists/partial,parts} && cd "$1"

# Package lists of its own need no root.
cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null |
  sed -n 's/^deb \(.* bookworm\)/deb-src \1/p' >sources.list || true
if [[ -e /etc/apt/sources.list.d/debian.sources ]]; then
  sed 's/^Types: .*/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >parts/debian.sources
fi
apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Debug::NoLocking=true
  -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/parts")
"${apt[@]}" update || true
"${apt[@]}" source --download-only mesa
tar --extract --file mesa_*.orig.tar.gz --strip-components 1 --wildcards '*/include' \
  '*/src/drm-shim' '*/src/util' '*/src/c11' '*/src/intel' '*/src/compiler'

echo '#define MESA_GIT_SHA1 ""' >src/git_sha1.h
gcc -w -shared -fPIC -fvisibility=hidden -Wl,--no-undefined -o shim.so -DPACKAGE_VERSION='""' \
  -D_GNU_SOURCE -DUSE_GCC_ATOMIC_BUILTINS -DMAJOR_IN_SYSMACROS \
  -DHAVE_{PTHREAD,STRUCT_TIMESPEC,LINUX_FUTEX_H,ENDIAN_H,MEMFD_CREATE,PROGRAM_INVOCATION_NAME} \
  -DHAVE_{__BUILTIN_FFS,__BUILTIN_FFSLL,FUNC_ATTRIBUTE_VISIBILITY} \
  -I{include,src,src/util,src/intel,src/gallium/include,/usr/include/libdrm} \
  src/drm-shim/{device,drm_shim}.c src/intel/tools/intel_noop_drm_shim.c \
  src/intel/dev/intel_{debug,device_info,hwconfig}.c src/c11/impl/threads_posix.c \
  src/util/{anon_file,hash_table,log,os_file,os_misc,ralloc,set,u_debug,u_printf,u_process,vma}.c \
  -ldrm -lm -ldl
