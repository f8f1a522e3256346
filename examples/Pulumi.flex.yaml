# Sixteen H100s for three days, started together as soon as Google has them.
config:
  gpufleet:gcpTemplates:
    pretrain:
      project: acme-ml
      region: us-central1
      gpu: {type: h100, count: 8}
      provisioning: flex-start
      maxRunSeconds: 259200
      bootDisk: {sizeGib: 500}
      startupScript: |
        #!/bin/bash
        nvidia-smi
  gpufleet:gcpGroups:
    pretrain: {templateRef: pretrain, zones: [us-central1-a, us-central1-b], replicas: 2}
