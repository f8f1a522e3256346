"""Cluster API clusters on any provider: kubeadm, pools, add-ons, the autoscaler, order and guards."""
