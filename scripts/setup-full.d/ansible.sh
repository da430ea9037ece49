#!/usr/bin/env bash
# Ansible with its profile_tasks callback, for tests that run Bazel under it: .tools/ansible/bin.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/../.." && pwd)/.tools/ansible

[ -x "$prefix/bin/ansible-playbook" ] && exit 0
python3 -m venv "$prefix"
# The callback is in the ansible.posix collection, which only the full distribution brings.
"$prefix/bin/python" -m pip install --quiet --no-compile ansible
