#!/bin/sh
# Runs ternd with the libraries beside it. A link to this file works from anywhere.
top=$(dirname "$(readlink -f "$0")")

if [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then
  export SSL_CERT_FILE="${SSL_CERT_FILE:-$top/lib/ca-certificates.crt}"
fi

# The rest of the path stays, since a container may need it to find NVIDIA's driver.
libraries="$top/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

# The system's glibc suits its driver and its ways of resolving names, so ours only replaces one
# that is too old for the program.
if { cat "$top/lib/glibc/version" && getconf GNU_LIBC_VERSION; } | sort -CV; then
  export LD_LIBRARY_PATH="$libraries"
  exec "$top/libexec/ternd" "$@"
fi
exec "$top"/lib/glibc/ld-linux*.so.* --library-path "$top/lib/glibc:$libraries" \
  "$top/libexec/ternd" "$@"
