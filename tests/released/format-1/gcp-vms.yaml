config:
  gpufleet:gcpTemplates:
    every-key:
      project: acme-ml
      region: us-central1
      zones: [us-central1-a]
      machineType: n1-standard-16
      gpu: {type: t4, count: 2}
      image: projects/acme-ml/global/images/family/base
      provisioning: standard
      reservation: held
      bootDisk: {type: pd-ssd, sizeGib: 120}
      localSsds: 2
      shieldedVm: {vtpm: false}
      allow: [zone]
      installDriver: true
      startupScript: echo hello
      network: shared
      subnet: ml
      publicIp: true
      extraNics: [{subnet: storage, type: GVNIC}]
      extraDisks: [{sizeGib: 500, type: pd-balanced}]
      placementPolicy: compact
      serviceAccount: vms@acme-ml.iam.gserviceaccount.com
      labels: {team: ml}
      tags: [ssh]
      metadata: {enable-oslogin: "TRUE"}
      retain: true
      overrides: {description: Set by hand}
    limited: {gpu: {type: l4}, maxRunSeconds: 3600, terminationAction: delete}
    flex: {project: acme-ml, gpu: {type: h100, count: 8}, provisioning: flex-start}
    bound: {gpu: {type: b200}, provisioning: reservation-bound, reservation: block}
    spot: {gpu: {type: l4-vws}, provisioning: spot}
    newer: {machineType: a9-highgpu-8g, capacity: {vcpus: 224, memoryGib: 3000, gpus: 8}}
  gpufleet:gcpGroups:
    scaled:
      templateRef: every-key
      project: acme-ml
      zones: [us-central1-a, us-central1-b]
      autoscaling: {min: 1, max: 4, cpuUtilization: 0.7}
      rollout: {maxSurge: 2, maxUnavailable: 0, automatic: false}
      liveChecks: false
      overrides: {description: Set by hand}
    batch: {templateRef: flex, zones: [us-central1-a], replicas: 2, resizeRequest: true}
    foreign: {template: projects/acme-ml/global/instanceTemplates/theirs, zones: [us-central1-a]}
