#!/usr/bin/env bash
# Debian's Python for ppc64le and ARMv7, unpacked under .tools/qemu/ARCH to run with qemu-user.
# apt keeps a state of its own there, so the machine gains no foreign architecture.
set -euo pipefail
tools=$(cd "$(dirname "$0")/../.." && pwd)/.tools/qemu

as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }

if ! command -v qemu-ppc64le >/dev/null || ! command -v qemu-arm >/dev/null; then
  as_root apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends qemu-user
fi

for arch in ppc64el armhf; do
  root=$tools/$arch state=$tools/apt-$arch
  [ -e "$root/usr/bin/python3" ] && continue
  rm -rf "$root.partial"
  mkdir -p "$state/lists/partial" "$state/archives/partial" "$root.partial"
  touch "$state/status"
  apt=(apt-get -qq -o "APT::Architecture=$arch" -o "APT::Architectures::=$arch"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends python3 libstdc++6
  for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$root.partial"; done
  # An absolute link, such as the loader's, would lead out to this machine's files.
  find "$root.partial" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root.partial$(readlink "$link")" "$link"
  done
  mv "$root.partial" "$root"
  rm -rf "$state"
done
