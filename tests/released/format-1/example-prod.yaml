# Every section, as a production stack might have them.
# The `secure:` values are placeholders: set your own with `pulumi config set --secret --path`.
config:
  kubernetes:context: management
  gcp:project: acme-ml
  gpufleet:gcpClusters:
    train:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      credentials: google
      serviceAccount: nodes@acme-ml.iam.gserviceaccount.com
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-34-3
      controlPlane: {replicas: 3}
      pools:
        system: {machineType: n2-standard-4, zones: [us-central1-a], replicas: 2}
        l4:
          gpu: {type: l4, count: 1}
          zones: [us-central1-a, us-central1-b]
          provisioning: spot
          autoscaling: {min: 0, max: 8}
          sharing: {timeSlices: 4}
        a100:
          machineType: a2-highgpu-2g
          zones: [us-central1-a]
          replicas: 1
          sharing: {migProfile: 1g.5gb}
          labels: {team: ml}
          taints: [{key: team, value: ml, effect: NoSchedule}]
          rollout: {maxSurge: 0, maxUnavailable: 1, drainTimeoutSeconds: 3600}
  gpufleet:gcpTemplates:
    render:
      machineType: n1-standard-8
      gpu: {type: v100, count: 1}
      provisioning: preemptible
      zones: [us-central1-a]
      bootDisk: {type: pd-balanced, sizeGib: 100}
  gpufleet:gcpGroups:
    render: {templateRef: render, replicas: 2}
  gpufleet:nutanixClusters:
    edge:
      kubernetesVersion: v1.34.3
      prism: &prism {url: "https://prism.example.com:9440", credentials: prism}
      controlPlaneEndpoint: {host: 10.0.0.50}
      storageContainer: default-container
      registries: [{url: "https://docker.io", credentials: dockerhub}]
      machineDefaults: &placement
        prismElement: pe-1
        subnets: [vlan-10]
        imageRef: rocky
      controlPlane: {replicas: 3}
      pools:
        md-0: {autoscaling: {min: 2, max: 2}}
        gpu-0:
          gpu: {name: Ampere 40, count: 1}
          memoryGib: 64
          autoscaling: {min: 1, max: 1}
  gpufleet:nutanixImages:
    rocky:
      prism: *prism
      kubernetesVersion: v1.34.3
      url: https://images.example.com/rocky-9-kube-v1.34.3.qcow2
      checksum: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  gpufleet:nutanixVms:
    workstation:
      <<: *placement
      prism: *prism
      gpu: {name: NVIDIA A40-1Q, mode: vgpu}
      memoryGib: 32
  gpufleet:credentials:
    google: {serviceAccountKey: {secure: placeholder}}
    prism: {username: admin, password: {secure: placeholder}}
    dockerhub: {username: acme, password: {secure: placeholder}}
