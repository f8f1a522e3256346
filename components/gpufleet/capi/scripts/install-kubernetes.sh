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
minor=${version#*.}
minor=${minor%%.*}
given_http_proxy=${http_proxy-}

# A source that fails must not hide the others. apt drops one whose signature is wrong, and then finds no package.
finds_packages() {
  chmod 644 "$key"
  apt-get update || true
  apt-cache show kubeadm >/dev/null 2>&1
}

fetch_key_of_minor() {
  rm -f "$key.new"
  url=$(printf %s "$key_url" | sed "s,/v1\.$minor/deb/Release,/v1.$1/deb/Release,")
  /usr/lib/apt/apt-helper download-file "$url" "$key.new" && mv "$key.new" "$key"
}

# One key signs every minor, but its expiry is extended only in the copies of those that are still supported.
# The source's entry names its fingerprint, so no other key can get in this way.
read_sources() {
  [ -z "$key_url" ] || fetch_key_of_minor "$minor" || return
  ! finds_packages || return 0
  [ -n "$key_url" ] || return
  for newer in $(seq $((minor + 1)) $((minor + 15))); do
    if fetch_key_of_minor "$newer" && finds_packages; then return; fi
  done
  return 1
}

install_packages() {
  # The system's archive is plain HTTP. If only HTTPS has a proxy, every other try sends plain HTTP through that too.
  export http_proxy="$given_http_proxy"
  [ $((tries % 2)) = 0 ] || http_proxy=${http_proxy:-${https_proxy-}}
  read_sources || return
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
