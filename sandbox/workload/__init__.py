"""A workload cluster: a real control plane, and simulated machines that play the kubelet and the containers."""
