# shellcheck shell=bash
# Installs the cross compiler and the libraries for Windows into build/windows-tools. It is sourced
# after deploy/build.sh.

windows_tools=${root:?}/build/windows-tools
mingw=$windows_tools/gcc/bin/x86_64-w64-mingw32

# Microsoft's compiler built these, which suits any library that has an interface in C.
windows_binaries=(libcurl=8.21.0 libjpeg-turbo=3.2.0 libpng=1.6.58 libsqlite=3.53.4 libwebp-base=1.6.0
  openssl=3.6.4 pcre2=10.47 zlib=1.3.2 zstd=1.5.7)
windows_sources=(giflib libexif postgresql-15 prometheus-cpp utf8proc yaml-cpp)

# Says why this machine cannot build for Windows, if it cannot.
windows_obstacle() {
  if ! grep -qs 'CODENAME=bookworm' /etc/os-release || [[ $(uname -m) != x86_64 ]]; then
    echo "it takes Debian 12 on x86-64, whose libraries' sources it compiles"
  elif [[ ! -e $windows_tools/lib/installed ]] && ! command -v micromamba >/dev/null; then
    echo "it takes micromamba, to install conda-forge's cross compiler with"
  fi
}

# They lie only in micromamba's cache, which may be emptied later.
keep_conda_licences() {
  local record folder
  for record in "$windows_tools"/{lib/conda-meta/,gcc/conda-meta/mingw-w64-ucrt-x86_64-crt}*.json; do
    folder=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")
    [[ -d $folder/info/licenses ]] || continue # SQLite is in the public domain
    mkdir -p "$windows_tools/licenses"
    cp -rT "$folder/info/licenses" "$windows_tools/licenses/${folder##*/}"
  done
}

# Debian's own folder of headers would bring glibc's too.
link_windows_headers() {
  mkdir -p "$windows_tools/include"
  ln -sf -t "$windows_tools/include" /usr/include/{boost,CLI,fmt,spdlog,vk_video,vulkan,xxhash.h}
}

fetch_windows_sources() (
  local package
  [[ ! -e $windows_tools/sources/installed ]] || return 0
  say "fetching the sources of ${windows_sources[*]}"
  rm -rf "$windows_tools/sources"
  fetch_debian_sources "$windows_tools/sources/apt" "${windows_sources[@]}"
  cd "$windows_tools/sources" || exit
  for package in "${windows_sources[@]}"; do
    dpkg-source --no-check --no-copy --extract apt/"$package"_*.dsc "$package" >/dev/null
  done
  touch installed
)

# PostgreSQL's makefiles would compile most files three times, for its other programs.
build_windows_libpq() (
  local source=$windows_tools/sources/postgresql-15 libraries=$windows_tools/lib/Library
  [[ ! -e $windows_tools/libpq/libpq.dll ]] || return 0
  say "building libpq for Windows"
  cd "$source" || exit
  local with_tools=(env PATH="$windows_tools/gcc/bin:$PATH")
  "${with_tools[@]}" ./configure --quiet --host=x86_64-w64-mingw32 --with-ssl=openssl \
    --without-readline --without-zlib \
    --with-includes="$libraries/include" --with-libraries="$libraries/lib" \
    CC="$mingw-gcc" CFLAGS='-std=gnu17 -O1 -w'
  local make=("${with_tools[@]}" make --silent --jobs "$(job_count)")
  "${make[@]}" -C src/backend generated-headers
  "${make[@]}" -C src/port libpgport_shlib.a
  "${make[@]}" -C src/common libpgcommon_shlib.a
  # The link names the other builds of these two as well.
  ln -f src/port/libpgport{_shlib,}.a
  ln -f src/common/libpgcommon{_shlib,}.a
  "${make[@]}" -C src/interfaces/libpq --old-file submake-libpgport all-shared-lib
  mkdir -p "$windows_tools/libpq"
  cp src/include/{postgres_ext.h,pg_config_ext.h} src/interfaces/libpq/{libpq-fe.h,libpq.dll} \
    "$windows_tools/libpq"
  cp src/interfaces/libpq/libpq.a "$windows_tools/libpq/libpq.dll.a"
)

provide_windows_tools() {
  local obstacle
  obstacle=$(windows_obstacle)
  [[ -z $obstacle ]] || die "cannot build for Windows: $obstacle"
  install_packages bzip2 dpkg-dev git make patch perl xz-utils zip "${vulkan_build_packages[@]:?}"
  provide_conda windows-tools/gcc gxx_impl_win-64=15.2.0
  provide_conda windows-tools/lib --platform win-64 "${windows_binaries[@]}"
  keep_conda_licences
  link_windows_headers
  fetch_windows_sources
  build_windows_libpq
}
