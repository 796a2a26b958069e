#!/bin/bash
# prepare-store DISK MARK: puts the baked images on a blank local disk, and pods' scratch space and logs beside them.
# MARK is a file on the OS disk. Without it this is a first boot, and any store on DISK is an earlier image's.
set -euo pipefail

disk=$1 mark=$2

if [[ ! -e $mark ]]; then
  rm -rf --one-file-system "$disk"/{containerd,kubelet,pods,.kilonode-health}
fi
if [[ ! -d $disk/containerd ]]; then
  # Under another name until it is whole, so that a reboot halfway leaves no broken store.
  rm -rf "$disk/containerd.partial"
  cp --archive /var/lib/kilonode/containerd "$disk/containerd.partial"
  sync --file-system "$disk"
  mv "$disk/containerd.partial" "$disk/containerd"
fi
touch "$mark"
sync "$mark" "${mark%/*}"

# Device plugins, storage drivers and log agents all expect the usual paths.
for path in /var/lib/kubelet /var/log/pods; do
  mkdir -p "$path" "$disk/${path##*/}"
  mountpoint --quiet "$path" || mount --bind "$disk/${path##*/}" "$path"
done
