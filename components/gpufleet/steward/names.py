"""The labels and annotations by which gpufleet and the steward speak to each other. Live objects store them."""

JOB = "batch.kubernetes.io/job-name"
"""The label that Kubernetes gives every Pod of a Job."""
POOL = "node.cluster.x-k8s.io/pool"
"""The label that holds the name of a Machine's pool, and of its Node's."""

WAITS_FOR_JOBS = "gpufleet/waits-for-jobs"
"""The label of a Machine whose drain waits for the Pods of Jobs."""
EVICT = "gpufleet/evict"
"""The label that ends that wait. The drain then evicts every Pod."""

NODE_SETTINGS = "gpufleet/node-settings"
"""The annotation that holds, as JSON, the labels and taints that a Machine's Node must have. Null removes one."""
APPLIED_SETTINGS = "gpufleet/node-settings-applied"
"""The annotation that holds what the steward last gave that Node."""

SHARING_TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/gpu-sharing"
"""Keeps Pods off a new node until its GPUs are split. The prefix tells the autoscaler that the node is starting."""

GPU_FAULT = "GpuUnhealthy"
"""The condition that a fatal Xid sets on a Node."""
