# Spot GPU pools that cost nothing while idle, on a network that already exists.
config:
  kubernetes:context: management
  gpufleet:gcpClusters:
    burst:
      edition: 2
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      network: {name: shared, subnet: ml-us-central1, egress: existing-nat}
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-34-3
        zones: [us-central1-a, us-central1-b]
      pools:
        l4: {gpu: {type: l4}, provisioning: spot, autoscaling: {min: 0, max: 8}}
        h100: {gpu: {type: h100, count: 8}, provisioning: spot, autoscaling: {min: 0, max: 2}}
