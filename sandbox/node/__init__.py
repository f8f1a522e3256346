"""A real Debian guest in QEMU, which boots from a VM's real user data and reaches nothing but loopback."""
