# shellcheck shell=bash disable=SC2034 # The scripts that source this use the lists.
# Installs what is missing: Debian packages and conda environments. Sourced by quickstart and lint.

readonly BUILD_PACKAGES=(
  bzip2 ca-certificates cmake curl g++ ninja-build
  libarchive-dev libboost1.81-dev libbz2-dev libcurl4-openssl-dev libexpat1-dev libfmt-dev libpugixml-dev libseccomp-dev
  libspdlog-dev libsqlite3-dev libsqlitecpp-dev libssl-dev libsystemd-dev nlohmann-json3-dev zlib1g-dev
  libcli11-dev libhowardhinnant-date-dev libpq-dev libutfcpp-dev ocl-icd-libopencl1 opencl-c-headers
)
readonly TEST_PACKAGES=(
  chromium e2fsprogs libboost-context1.81-dev libfaketime libtirpc3 libgmock-dev libgtest-dev librapidcheck-dev openssl
  postgresql-15 desktop-file-utils systemd dbus-daemon python3-dbusmock
)
readonly PACKAGING_PACKAGES=(apt-utils debhelper gpg gpg-agent gpgv patchelf xz-utils)
readonly WINDOWS_PACKAGES=(icoutils librsvg2-bin nsis patch python3 xz-utils)
readonly WINE_PACKAGES=(wine wine64)
readonly FUZZ_PACKAGES=(clang-14 libclang-rt-14-dev)
readonly LINT_PACKAGES=(clang-format-14 clang-tidy-22 git shellcheck)

readonly MICROMAMBA_URL=${PLEAT_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64}
readonly MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
readonly CACHE=${PLEAT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pleat}

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian: assuming that the counterparts of these packages are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "packages are missing and sudo is not installed. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing Debian packages: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# debian_program PACKAGE PROGRAM prints the program's path. If it is not installed it is taken out of the package,
# which is for packages that would start a service.
debian_program() (
  command -v "$2" && return
  local program=$CACHE/bin/$2 folder
  if [[ ! -x $program ]]; then
    mkdir -p "$CACHE/bin"
    folder=$(mktemp -d "$CACHE/download.XXXXXX")
    trap 'rm -rf "$folder"' EXIT
    cd "$folder" || exit
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1" >&2 || fail "cannot download $1. Run apt-get update, or install $2."
    dpkg-deb --fsys-tarfile ./*.deb | tar -x "./usr/bin/$2"
    mv "usr/bin/$2" "$program"
  fi
  echo "$program"
)

# debian_source POOL_PATH SHA256 FOLDER unpacks a source archive of Debian's into the folder. It comes from the mirror
# that apt uses, or from PLEAT_DEBIAN_MIRROR.
debian_source() {
  local archive=$CACHE/sources/${1##*/} mirror
  if ! sha256sum --check --status <<<"$2  $archive" 2>/dev/null; then
    # shellcheck disable=SC2016 # It is apt's variable.
    mirror=${PLEAT_DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    [[ $mirror ]] || fail "apt knows no mirror of Debian. Run apt-get update, or set PLEAT_DEBIAN_MIRROR to a mirror's address."
    curl -fsSL --create-dirs -o "$archive" "${mirror%/}/pool/main/$1" || fail "cannot download $1 from $mirror. Check the network."
    sha256sum --check --status <<<"$2  $archive" || fail "$archive has the wrong checksum. Try another mirror in PLEAT_DEBIAN_MIRROR."
  fi
  mkdir -p "$3"
  tar -xf "$archive" -C "$3" --strip-components=1
}

# Prints the path of a conda package manager, fetching micromamba if there is none.
conda_tool() {
  local tool fetched=$CACHE/bin/micromamba
  for tool in micromamba mamba conda "$fetched"; do
    command -v "$tool" && return
  done
  say "Fetching micromamba from $MICROMAMBA_URL"
  mkdir -p "$CACHE/bin"
  curl -fsSL -o "$fetched.part" "$MICROMAMBA_URL" ||
    fail "cannot download micromamba. Install micromamba, mamba or conda, and run this again."
  if ! sha256sum --check --status <<<"$MICROMAMBA_SHA256  $fetched.part"; then
    rm -f "$fetched.part"
    fail "the micromamba download has the wrong checksum, so it was deleted. Install micromamba, mamba or conda, and run this again."
  fi
  chmod +x "$fetched.part"
  mv "$fetched.part" "$fetched"
  echo "$fetched"
}

# environment NAME [PLATFORM] prints the folder of the environment that packaging/environments/NAME.txt describes,
# creating it if need be.
# The folder is named after the file's contents, so checkouts share it and a changed pin gets a new one.
environment() (
  local spec prefix tool
  spec=$(dirname "${BASH_SOURCE[0]}")/environments/$1.txt
  prefix=$CACHE/$1-$(sha256sum <"$spec" | cut -c1-12)
  mkdir -p "$CACHE"
  exec 9>"$prefix.lock"
  flock 9
  if [[ ! -e $prefix/.complete ]]; then
    tool=$(conda_tool) || exit
    say "Installing the $1 environment from conda-forge into $prefix"
    rm -rf "$prefix"
    MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$CACHE/mamba} "$tool" create --yes --quiet --prefix "$prefix" ${2:+--platform "$2"} \
      --override-channels --channel conda-forge --file "$spec" >&2 ||
      fail "$tool could not create the $1 environment. Check the network and the free space in $CACHE."
    touch "$prefix/.complete"
  fi
  echo "$prefix"
)
