#!/bin/sh
# Installs containerd from the system's archive, and exactly this version of Kubernetes, and holds them there.
set -eu
version=$1 key_url=$2 key=$3
export DEBIAN_FRONTEND=noninteractive

# An upgrade would restart containerd under running Pods, or bring a kernel that the GPU driver was not built for.
for unit in unattended-upgrades.service apt-daily.timer apt-daily-upgrade.timer; do
  systemctl mask --now "$unit" || true
done

# A key that came with the user data is kept. Any other is fetched at each try, in case the last was an error page.
[ ! -s "$key" ] || key_url=
install_packages() {
  [ -z "$key_url" ] || { rm -f "$key" && /usr/lib/apt/apt-helper download-file "$key_url" "$key"; } || return
  chmod 644 "$key"
  # A source that fails must not hide the others. apt drops one whose signature is wrong, and then finds no package.
  apt-get update || true
  apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=120 -o DPkg::Options::=--force-confold \
    containerd "kubeadm=$version-*" "kubectl=$version-*" "kubelet=$version-*"
}

mkdir -p "$(dirname "$key")"
tries=1
until install_packages; do
  [ "$tries" -lt 10 ] || { echo "containerd and Kubernetes $version could not be installed" >&2; exit 1; }
  sleep $((tries * 5))
  tries=$((tries + 1))
done
apt-mark hold containerd kubeadm kubectl kubelet
systemctl restart systemd-modules-load systemd-sysctl
systemctl enable containerd kubelet
systemctl restart containerd
