"""The node steward: a small program that runs in the management cluster, once for each cluster.

Cluster API does not know what runs on a node, and a Job may run for weeks after `pulumi up` has returned. The steward
tells Cluster API which nodes are free to go, and gives running nodes their pool's labels and taints.

These files are shipped in a ConfigMap and run by a stock Python image. So they import only the standard library, and
nothing of gpufleet's outside this package.
"""
