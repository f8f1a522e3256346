#!/bin/bash
# Removes what makes this VM itself, so that each VM made from the image boots as a new one.
# Arguments: the build's login, and whether to `delete` or `lock` it.
set -euo pipefail
login=$1 fate=$2

cloud-init clean --logs
rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id /root/.bash_history
: >/etc/machine-id
rm -f /var/lib/systemd/random-seed

# The builder's boot made an iSCSI name, which every node would share. Each family makes a new one in its own way.
if [ -e /etc/iscsi/initiatorname.iscsi ]; then
  if [ -e /etc/debian_version ]; then
    echo GenerateName=yes >/etc/iscsi/initiatorname.iscsi
  else
    rm /etc/iscsi/initiatorname.iscsi
  fi
fi

if [ "$fate" = delete ]; then
  # It is still logged in, which userdel reports even though it succeeds.
  userdel --force --remove "$login" 2>/dev/null || ! id "$login" >/dev/null 2>&1
  sed -i "/^$login /d" /etc/sudoers.d/90-cloud-init-users
else
  usermod --lock "$login"
  # That locks only the password.
  rm -f "$(getent passwd "$login" | cut -d: -f6)/.ssh/authorized_keys"
fi
sync
