#!/bin/bash
# mount-disk MOUNTPOINT [--stripe] [--wipe-unless=FILE] LINK...: mounts our file system from the disks at or under the
# links. If none has it, the largest is formatted. With --stripe, the disks of one size that together hold the most are
# formatted as one. With --wipe-unless, a file system of ours is kept only if FILE exists.
# This script runs on every boot, since Azure may hand back a blank local disk at any of them.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=resource-disk.sh
source /usr/local/lib/kilonode/resource-disk

mountpoint=$1 stripe='' wipe=''
shift
if [[ $1 == --stripe ]]; then
  stripe=yes
  shift
fi
if [[ $1 == --wipe-unless=* ]]; then
  [[ -e ${1#*=} ]] || wipe=yes
  shift
fi
label=kilonode
array=/dev/md/$label

disks() {
  { find -L "$@" -maxdepth 1 -type b ! -name '*-part*' 2>/dev/null || true; } | sort
}

# Status 2 is a blank disk. Any other failure says nothing about what is on it.
label_of() {
  blkid --probe --match-tag LABEL --output value "$1" || (($? == 2))
}

# udev makes the link, and on a busy machine only after mdadm has stopped waiting. Until then the array seems blank.
await_array() {
  local limit=$((SECONDS + 120))
  until [[ -b $array ]]; do
    if ((SECONDS > limit)); then
      echo "the array has started, but udev has not made $array" >&2
      exit 1
    fi
    sleep 1
  done
}

start_array() {
  if ((${#members[@]})); then
    # The initramfs may have assembled it under another name. This stops no array that is in use.
    mdadm --stop --scan || true
    if mdadm --assemble "$array" "${members[@]}"; then
      await_array
      return
    fi
    mdadm --stop "$array" || true
    # A stripe is lost with any disk that comes back blank. One that is only missing may return.
    if ((${#members[@]} >= ${#largest[@]})); then
      echo "the array on ${members[*]} does not start; refusing to format it" >&2
      exit 1
    fi
  fi
  wipefs --all "${largest[@]}"
  mdadm --create "$array" --run --homehost any --name "$label" --level 0 --raid-devices "${#largest[@]}" "${largest[@]}"
  await_array
  # What is left of an earlier array's file system would pass for a whole one.
  wipefs --all "$array"
}

reserve_resource_disk
udevadm settle || true
until [[ $(disks "$@") ]]; do
  # With no disk to choose from, what is mounted there already is used as it is.
  if mountpoint --quiet "$mountpoint"; then
    exit 0
  fi
  if ((SECONDS > 120)); then
    echo "no disk at $*; refusing to put $mountpoint on the OS disk" >&2
    exit 1
  fi
  sleep 1
done

mounted=$(findmnt --noheadings --output SOURCE --mountpoint "$mountpoint") || true
ours=() members=() by_size=()
for link in $(disks "$@"); do
  [[ ! $link -ef $mounted ]] || exit 0
  found=$(label_of "$link")
  if [[ $wipe && ! $mounted && ${found##*:} == "$label" ]]; then
    echo "wiping $link"
    # The initramfs may have assembled its array.
    mdadm --stop --scan || true
    wipefs --all "$link"
    found=
  fi
  case $found in
  "$label") ours+=("$link") ;;
  *":$label") members+=("$link") ;;
  esac
  bytes=$(blockdev --getsize64 "$link")
  by_size[bytes]+=" $link"
done

# An A100 node's one SCSI disk is larger than each of its eight NVMe disks. bash lists the sizes from the smallest.
largest=() most=0
for bytes in "${!by_size[@]}"; do
  read -r -a alike <<<"${by_size[bytes]}"
  [[ $stripe ]] || alike=("${alike[0]}")
  if ((bytes * ${#alike[@]} >= most)); then
    largest=("${alike[@]}") most=$((bytes * ${#alike[@]}))
  fi
done

if ((${#ours[@]} > 1)); then
  echo "each of ${ours[*]} holds data of ours; wipe all but one" >&2
  exit 1
elif ((${#ours[@]})); then
  disk=${ours[0]}
elif ((${#members[@]})) || ((${#largest[@]} > 1)); then
  [[ -b $array ]] || start_array
  disk=$array
else
  disk=${largest[0]}
fi

if [[ $mounted ]]; then
  [[ ! $disk -ef $mounted ]] || exit 0
  echo "leaving $mounted for $disk"
  umount --lazy "$mountpoint"
fi

found=$(label_of "$disk")
if [[ $found != "$label" ]]; then
  echo "formatting $disk"
  if [[ $disk -ef /dev/disk/cloud/azure_resource ]]; then
    # systemd read fstab earlier in this boot. These are patterns, so that a unit that does not exist is no error.
    systemctl stop 'mnt.mount*' 'systemd-fsck@dev-disk-cloud-azure_resource*'
  fi
  wipefs --all "$disk"
  mkfs.ext4 -q -F -m 0 -E nodiscard -L "$label" "$disk"
fi
mkdir -p "$mountpoint"
mount -o noatime "$disk" "$mountpoint"
