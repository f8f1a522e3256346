#!/bin/bash
# Installs the NVIDIA driver with Google's installer. That reboots the VM, and this then runs again.
set -euo pipefail
installer=https://storage.googleapis.com/compute-gpu-installation-us/installer/@RELEASE@/cuda_installer.pyz
attempts=10
mkdir -p /opt/gpufleet
cd /opt/gpufleet

record() {
  echo "$1" >driver-status
  echo "gpufleet: NVIDIA driver: $1" >&2
}

download() {
  [ -f cuda_installer.pyz ] || {
    curl -fsSL --retry 3 --connect-timeout 20 -o cuda_installer.part "$installer" &&
      mv cuda_installer.part cuda_installer.pyz
  }
}

# The installer exits with 0 both when it reboots and when its driver does not load, so nvidia-smi decides.
attempt=0
until nvidia-smi >/dev/null 2>&1; do
  if [ "$attempt" = "$attempts" ]; then
    record "failed after $attempts attempts, of which the last $fault"
    exit 1
  fi
  [ "$attempt" = 0 ] || sleep 30
  attempt=$((attempt + 1))
  record "installing, attempt $attempt"
  if ! download; then
    fault="could not download $installer; the VM needs Cloud NAT or a public address"
  else
    fault="left no working driver; see /opt/google/cuda-installer"
    # The installer never downloads a driver twice, even if the first copy was cut short.
    python3 cuda_installer.pyz install_driver --installation-mode=binary --installation-branch=lts ||
      rm -f /opt/google/cuda-installer/*.run
  fi
  [ "$(systemctl is-system-running 2>/dev/null)" != stopping ] || exit 0
done
record ready
cd /
