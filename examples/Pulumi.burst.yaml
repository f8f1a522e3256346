# Spot GPU pools that cost nothing while idle, on a network that already exists.
config:
  kubernetes:context: management
  gpufleet:include: [base.yaml]
  gpufleet:gcpClusters:
    train:
      clusterName: burst
      pools:
        h100: {gpu: {type: h100, count: 8}, provisioning: spot, autoscaling: {min: 0, max: 2}}
