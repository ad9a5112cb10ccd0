#!/usr/bin/env bash
# Builds FOLDER/shim.so, with which Debian 12's Intel driver sees a card that is not there. No
# package has it, so it comes from the source of that Mesa.
# Usage: build_intel_shim.sh FOLDER
set -euo pipefail
# shellcheck source=deploy/build.sh
source "$(dirname "$(readlink -f "$0")")/../../deploy/build.sh"

[[ ! -e $1/shim.so ]] || exit 0
fetch_debian_sources "$1" mesa
cd "$1"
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
