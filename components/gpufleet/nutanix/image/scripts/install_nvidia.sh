#!/bin/bash
# Installs NVIDIA's driver and container toolkit from NVIDIA's repositories, on Ubuntu or the RHEL family.
# Arguments: the driver branch, and `open` or `proprietary` kernel modules.
#
# image-builder freezes every package of a node image, and a compiler often needs a newer build of some library.
# So the freeze is lifted for this install, except from the kernel, Kubernetes and the container runtime.
set -euo pipefail
branch=$1 modules=$2
. /etc/os-release
repos=https://developer.download.nvidia.com/compute/cuda/repos
kernel=$(uname -r)

fail() {
  echo "$1" >&2
  exit 1
}

# At first boot, timers of the system's own may hold apt's locks, and not every command can wait for those.
patiently() {
  for _ in $(seq 29); do
    "$@" && return
    sleep 10
  done
  "$@"
}

install_on_ubuntu() {
  export DEBIAN_FRONTEND=noninteractive
  local apt=(apt-get -y -o DPkg::Lock::Timeout=600 -o Acquire::Retries=5) driver name
  curl -fsSL --retry 5 -o /tmp/cuda-keyring.deb "$repos/ubuntu${VERSION_ID/./}/x86_64/cuda-keyring_1.1-1_all.deb"
  local kept='^(kube|cri-tools|containerd|linux-(image|modules|generic|virtual))'
  released=$(apt-mark showhold | grep -Ev "$kept" || true)
  if [ -n "$released" ]; then
    trap 'patiently apt-mark hold $released >/dev/null' EXIT
    patiently apt-mark unhold $released >/dev/null
  fi
  patiently dpkg -i /tmp/cuda-keyring.deb
  rm -f /tmp/cuda-keyring.deb
  patiently "${apt[@]}" update

  # Names differ by branch. Where there is a pinning package, it also keeps helpers of newer branches out.
  local names=("nvidia-open-$branch" "nvidia-driver-$branch-open") unversioned=nvidia-open
  [ "$modules" = open ] || names=("cuda-drivers-$branch") unversioned=cuda-drivers
  if is_offered "nvidia-driver-pinning-$branch"; then
    "${apt[@]}" install "nvidia-driver-pinning-$branch"
    names=("${names[0]}" "$unversioned")
  fi
  for name in "${names[@]}"; do
    if is_offered "$name"; then
      driver=$name
      break
    fi
  done
  [ -n "${driver:-}" ] || fail "no repository has the $branch driver with $modules modules for Ubuntu $VERSION_ID"
  "${apt[@]}" --no-remove install "linux-headers-$kernel" "$driver" nvidia-container-toolkit
  apt-get clean
}

is_offered() {
  LC_ALL=C apt-cache policy "$1" | grep 'Candidate: [0-9]' >/dev/null
}

install_on_rhel() {
  local major=${VERSION_ID%%.*} stream=$branch-open driver=nvidia-open repo
  [ "$modules" = open ] || stream=$branch-dkms driver=cuda-drivers
  curl -fsSL --retry 5 -o /etc/yum.repos.d/cuda.repo "$repos/rhel$major/x86_64/cuda-rhel$major.repo"
  local options=(-y --nobest --disableexcludes=main)
  # dkms needs packages from the builders' repository, which is off by default and has a name for each system.
  for repo in $(dnf -q repolist --disabled | grep -Eo '^(crb|powertools|codeready-builder-\S*64-rpms)\s' || true); do
    options+=("--enablerepo=$repo")
  done
  local kept='kube*,cri-tools,containerd*,kernel,kernel-core,kernel-modules*'
  rpm -q epel-release >/dev/null ||
    dnf "${options[@]}" install "https://dl.fedoraproject.org/pub/epel/epel-release-latest-$major.noarch.rpm"

  if ! rpm -q "kernel-devel-$kernel" >/dev/null && [ -z "$(dnf "${options[@]}" -q repoquery "kernel-devel-$kernel")" ]; then
    [ "$ID" = rocky ] || fail "no repository has kernel-devel-$kernel; on RHEL, register the builder in an earlier step"
    # Rocky moves a point release to its vault when the next one ships.
    for repo in BaseOS AppStream; do
      options+=("--repofrompath=vault-$repo,https://dl.rockylinux.org/vault/rocky/$VERSION_ID/$repo/x86_64/os")
    done
  fi
  options+=("--setopt=*.excludepkgs=$kept")
  if [ "$major" -lt 10 ]; then
    dnf "${options[@]}" module enable "nvidia-driver:$stream"
  else
    # There are no module streams from 10 on, so the version chooses the branch.
    driver="$driver-$branch.*"
  fi
  # The driver compiles as it is installed, and within one transaction it may come before the headers.
  dnf "${options[@]}" install "kernel-devel-$kernel"
  dnf "${options[@]}" install "$driver" nvidia-container-toolkit
  dnf clean all
}

case "$ID ${ID_LIKE:-}" in
  ubuntu*) install_on_ubuntu ;;
  *rhel*) install_on_rhel ;;
  *) fail "nvidiaDriver supports Ubuntu and the RHEL family, not $ID; install the driver with a script" ;;
esac

# The packages install cleanly even when the module fails to compile.
version=$(modinfo -k "$kernel" -F version nvidia) || fail "the module did not compile for $kernel; see /var/lib/dkms"
[ "${version%%.*}" = "$branch" ] || fail "the driver that was installed is $version, and not of the branch $branch"
built=open
[ "$(modinfo -k "$kernel" -F license nvidia)" != NVIDIA ] || built=proprietary
[ "$built" = "$modules" ] || fail "the modules that were installed are $built, and not $modules"

if command -v containerd >/dev/null; then
  nvidia-ctk runtime configure --runtime=containerd
fi
