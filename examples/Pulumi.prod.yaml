# Every section, as a production stack might have them.
# The `secure:` values are placeholders: set your own with `pulumi config set --secret --path`.
config:
  kubernetes:context: management
  gcp:project: acme-ml
  gpufleet:gcpClusters:
    train:
      edition: 2
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      credentials: google
      serviceAccount: nodes@acme-ml.iam.gserviceaccount.com
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-34-3
      controlPlane: {replicas: 3, serviceAccount: control-plane@acme-ml.iam.gserviceaccount.com}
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
      edition: 2
      machineType: n1-standard-8
      gpu: {type: v100, count: 1}
      provisioning: preemptible
      publicIp: true
      zones: [us-central1-a]
      bootDisk: {type: pd-balanced, sizeGib: 100}
  gpufleet:gcpGroups:
    render: {edition: 2, templateRef: render, replicas: 2}
  gpufleet:nutanixClusters:
    edge:
      edition: 2
      kubernetesVersion: v1.34.3
      prism: &prism {url: "https://prism.example.com:9440", credentials: prism}
      controlPlaneEndpoint: {host: 10.0.0.50}
      storageContainer: default-container
      registries: [{url: "https://docker.io", credentials: dockerhub}]
      machineDefaults:
        prismElement: pe-1
        subnets: [vlan-10]
        imageRef: ubuntu
      controlPlane: {replicas: 3}
      pools:
        md-0: {autoscaling: {min: 2, max: 2}}
        gpu-0:
          gpu: {name: Ampere 40, count: 1}
          memoryGib: 64
          autoscaling: {min: 1, max: 1}
  gpufleet:nutanixImages:
    ubuntu:
      edition: 2
      prism: *prism
      kubernetesVersion: v1.34.3
      url: https://images.example.com/ubuntu-2404-kube-v1.34.3.qcow2
      checksum: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  gpufleet:nutanixVms:
    workstation:
      edition: 2
      prism: *prism
      prismElement: pe-1
      subnets: [vlan-10]
      # A VM's image cannot change, and the nodes' image does with every upgrade.
      image: ubuntu-2404-desktop
      gpu: {name: NVIDIA A40-1Q, mode: vgpu}
      memoryGib: 32
  gpufleet:credentials:
    google: {serviceAccountKey: {secure: placeholder}}
    prism: {username: admin, password: {secure: placeholder}}
    dockerhub: {username: acme, password: {secure: placeholder}}
