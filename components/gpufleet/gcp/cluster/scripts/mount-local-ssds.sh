#!/bin/sh
# Mounts the local SSDs at $1, striped if there are several.
# They keep their data through a reboot, and are blank after a stop.
set -eu
target=$1
udevadm settle
set -- $(find /dev/disk/by-id -name 'google-local-nvme-ssd-*' ! -name '*-part*' | sort)
[ $# -gt 0 ] || { echo "this VM has no local NVMe SSD" >&2; exit 1; }
[ $# -eq 1 ] || mdadm --assemble --scan || true
mkdir -p "$target"
if ! device=$(blkid --label gpufleet-ssd); then
  device=$1
  if [ $# -gt 1 ]; then
    device=/dev/md/gpufleet-ssd
    mdadm --create "$device" --run --level=0 --raid-devices=$# "$@"
  fi
  # What is already in the folder, such as the images that containerd came with, is copied in.
  mkfs.ext4 -q -F -m 0 -L gpufleet-ssd -d "$target" "$device"
fi
mount -o noatime "$device" "$target"
