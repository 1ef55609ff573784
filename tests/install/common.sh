# shellcheck shell=bash
# What the scripts that run inside the booted root share.
set -Eeuo pipefail
export DEBIAN_FRONTEND=noninteractive
trap 'echo "FAILED at line $LINENO of $0: $BASH_COMMAND"; journalctl --no-pager -n 25' ERR
cd /

step() { echo "--- $*"; }

# eventually COMMAND ...
eventually() {
  local deadline=$((SECONDS + 300))
  while ((SECONDS < deadline)); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.5
  done
  return 1
}

install() {
  apt-get install -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 "$@" >/check/apt.log 2>&1 || {
    cat /check/apt.log
    return 1
  }
}

as_user() { runuser -u volunteer -- env -C /home/volunteer "$@"; }

# serve_water CLONES: a lab's server on port 8080, with its root in /check/root.pem.
serve_water() {
  {
    pleat-server init /check/lab --url http://127.0.0.1:8080 --key-bits 2048
    pleat-server publish-core /check/lab /usr/lib/pleat/cores/*.tar.bz2
    pleat-server add-project /check/lab /check/water --id 1 --clones "$1"
  } >/dev/null
  command install -m 644 /check/lab/root.pem /check/root.pem
  systemd-run --quiet --unit lab pleat-server serve /check/lab
}

has_done() { pleat-server status /check/lab --json | grep -Eq "\"done\": ?$1\b"; }

# The steps in the progress lines of a log on standard input.
steps() { sed -n 's/.*:Completed \([0-9]*\) out of.*/\1/p'; }

useradd --create-home volunteer
