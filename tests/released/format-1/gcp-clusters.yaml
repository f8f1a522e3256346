# Between them, the stacks of this folder set every key of format 1. They must never be edited.
config:
  kubernetes:context: management
  gpufleet:gcpClusters:
    every-key:
      clusterName: renamed
      namespace: ml
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      podCidr: 172.16.0.0/16
      serviceCidr: 172.20.0.0/20
      serviceDomain: example.internal
      deletionProtection: true
      wait: true
      createTimeoutSeconds: 1200
      deleteTimeoutSeconds: 900
      liveChecks: false
      credentials: google
      serviceAccount: nodes@acme-ml.iam.gserviceaccount.com
      network: {name: shared, subnet: ml, egress: public-ip}
      driver:
        source: operator
        version: 580.95.05-grid
        repository: registry.example.com/nvidia
        repositoryCredentials: registry
        licenseCredentials: vgpu
        signed: true
      patches:
        - {kind: Cluster, merge: {metadata: {labels: {team: ml}}}}
        - {kind: KubeadmControlPlane, merge: {spec: {kubeadmConfigSpec: {preKubeadmCommands: ["echo {{ text }}"]}}}}
      addons:
        cloudController: {enabled: true, image: "mirror.example.com/cloud-controller-manager:v34.2.0"}
        autoscaler: {image: "mirror.example.com/cluster-autoscaler:v1.34.3"}
        cni: {enabled: true, repoUrl: "oci://mirror.example.com/charts", version: v3.31.7}
        gpuOperator: {values: {dcgmExporter: {enabled: false}}}
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-34-3
        zones: [us-central1-a]
        bootDisk: {type: pd-ssd}
      controlPlane:
        replicas: 3
        endpointAccess: internal
        machineType: z9-standard-4
        capacity: {vcpus: 4, memoryGib: 15.5}
        allow: [local-ssd]
        image: projects/acme-ml/global/images/family/capi-ubuntu-2404-k8s-v1-34
        zones: [us-central1-b, us-central1-a]
        provisioning: standard
        bootDisk: {sizeGib: 80}
        localSsds: 1
        shieldedVm: {secureBoot: true}
      pools:
        ssd:
          machineType: n1-standard-16
          gpu: {type: v100, count: 2}
          localSsds: 2
          provisioning: preemptible
          shieldedVm: {secureBoot: true, vtpm: false, integrityMonitoring: false}
          zones: [us-central1-a, us-central1-b]
          zoneSizes: {us-central1-a: 1, us-central1-b: 2}
          replicas: 3
          gpuTaint: false
          labels: {team: ml, node-role.kubernetes.io/trainer: ""}
          taints: [{key: team, value: ml, effect: NoExecute}, {key: bare}]
          patches: [{kind: GCPMachineTemplate, merge: {spec: {template: {spec: {additionalLabels: {team: ml}}}}}}]
        held:
          gpu: {type: a100, count: 2}
          image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-33-7
          holdUpgrade: true
          provisioning: spot
          bootDisk: {sizeGib: 200}
          sharing: {migProfile: 3g.20gb, timeSlices: 2}
          autoscaling: {min: 0, max: 4}
          rollout: {maxSurge: 0, maxUnavailable: 2, drainTimeoutSeconds: 60}
        newer:
          machineType: a9-highgpu-8g
          capacity: {vcpus: 224, memoryGib: 3000, gpus: 8}
          allow: [zone]
          autoscaling: {min: 0, max: 1}
    bare:
      project: acme-ml
      region: europe-west4
      kubernetesVersion: v1.33.7
      deletionProtection: false
      wait: false
      network: {name: own, egress: new-nat}
      driver: {source: image}
      addons: {cloudController: {enabled: false}, cni: {enabled: false}, autoscaler: {enabled: false}}
      machineDefaults:
        image: capi-ubuntu-2204-v1-33-7
        machineType: n1-standard-8
        gpu: {type: t4}
        zones: [europe-west4-a]
        provisioning: standard
        localSsds: 0
        shieldedVm: {integrityMonitoring: false}
        capacity: {vcpus: 8, memoryGib: 30}
        allow: [zone]
      pools:
        inherits: {autoscaling: {min: 1, max: 2}}
  gpufleet:credentials:
    google: {serviceAccountKey: {secure: placeholder}}
    registry: {username: acme, password: {secure: placeholder}}
    vgpu: {token: {secure: placeholder}}
