#!/bin/bash
# Installs NVIDIA's driver and container toolkit from NVIDIA's repositories, on Ubuntu or the RHEL family.
# Arguments: the driver branch, and `open` or `proprietary` kernel modules.
set -euo pipefail
branch=$1 modules=$2
. /etc/os-release
repos=https://developer.download.nvidia.com/compute/cuda/repos

case "$ID ${ID_LIKE:-}" in
  ubuntu*)
    export DEBIAN_FRONTEND=noninteractive
    curl -fsSL --retry 5 -o /tmp/cuda-keyring.deb "$repos/ubuntu${VERSION_ID/./}/x86_64/cuda-keyring_1.1-1_all.deb"
    dpkg -i /tmp/cuda-keyring.deb
    rm -f /tmp/cuda-keyring.deb
    apt-get update
    driver=nvidia-open-$branch
    [ "$modules" = open ] || driver=cuda-drivers-$branch
    if [ "$branch" -ge 590 ]; then
      # From 590 on, a pinning package chooses the branch, and the others have none in their names.
      apt-get install -y "nvidia-driver-pinning-$branch"
      driver=nvidia-open
    fi
    apt-get install -y "linux-headers-$(uname -r)" "$driver" nvidia-container-toolkit
    ;;
  *rhel*)
    major=${VERSION_ID%%.*}
    curl -fsSL --retry 5 -o /etc/yum.repos.d/cuda.repo "$repos/rhel$major/x86_64/cuda-rhel$major.repo"
    dnf install -y "https://dl.fedoraproject.org/pub/epel/epel-release-latest-$major.noarch.rpm"
    stream=$branch-open driver=nvidia-open
    [ "$modules" = open ] || stream=$branch-dkms driver=cuda-drivers
    dnf module enable -y "nvidia-driver:$stream"
    dnf install -y "kernel-devel-$(uname -r)" "$driver" nvidia-container-toolkit
    ;;
  *)
    echo "nvidiaDriver supports Ubuntu and the RHEL family, not $ID; install the driver with a script" >&2
    exit 1
    ;;
esac

if command -v containerd >/dev/null; then
  nvidia-ctk runtime configure --runtime=containerd
fi
