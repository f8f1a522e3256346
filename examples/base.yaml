# What the staging and burst stacks share. Each of them includes this file, and states only how it differs.
config:
  gpufleet:gcpClusters:
    train:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.36.8
      network: {name: shared, subnet: ml-us-central1, egress: existing-nat}
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-36-8
        zones: [us-central1-a, us-central1-b]
      pools:
        l4: {gpu: {type: l4}, provisioning: spot, autoscaling: {min: 0, max: 8}}
