#!/bin/bash
# mount.nfs SERVER:/PATH FOLDER -o OPTIONS: stands in for NFS, which the host's kernel may lack and should not serve.
set -euo pipefail

export=/srv/exports/${1/:/}
mkdir -p "$export"
mount --bind "$export" "$2"
if [[ ,${*: -1}, == *,ro,* ]]; then
  mount -o remount,bind,ro "$2"
fi
