# Every section, as a production stack might have them.
# The SSH key and the `secure:` values are placeholders. Set the latter with `pulumi config set --secret --path`.
config:
  kubernetes:context: management
  gcp:project: acme-ml
  gpufleet:gcpClusters:
    train:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.36.8
      clusterLabels: {env: prod}
      credentials: google
      serviceAccount: nodes@acme-ml.iam.gserviceaccount.com
      network: {subnetCidr: 10.10.0.0/20, mtu: 8896, sshFrom: [35.235.240.0/20]}    # SSH only through IAP
      sshUsers: &operators
        - name: ops
          keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f placeholder]
      registries:
        - {url: us-central1-docker.pkg.dev}    # as the node's own account
        - {url: docker.io, credentials: dockerhub}
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-36-8
        cloudLabels: {team: ml, env: prod}
      controlPlane:
        replicas: 3
        serviceAccount: control-plane@acme-ml.iam.gserviceaccount.com
        apiServer:
          oidc: {issuerUrl: "https://login.example.com", clientId: kubernetes, groupsClaim: groups}
      pools:
        system: {machineType: n2-standard-4, zones: [us-central1-a, us-central1-b], replicas: 2}
        l4:
          gpu: {type: l4, count: 1}
          zones: [us-central1-a, us-central1-b]
          provisioning: spot
          autoscaling: {min: 0, max: 8}
          priority: 10
          sharing: {timeSlices: 4}
        l4-on-demand:    # grows when there is no spot capacity
          gpu: {type: l4, count: 1}
          zones: [us-central1-a]
          autoscaling: {min: 0, max: 4}
          healthCheck: true
          sharing: {timeSlices: 4}
        a100:
          machineType: a2-highgpu-2g
          zones: [us-central1-a]
          replicas: 1
          localSsds: 2
          localSsdMount: /mnt/scratch
          sharing: {migProfile: 1g.5gb}
          labels: {team: ml}
          taints: [{key: team, value: ml, effect: NoSchedule}]
          rollout: {maxSurge: 0, maxUnavailable: 1, drainTimeoutSeconds: 3600}
      addons:
        storage: true
        autoscaler: {extraArgs: {scale-down-unneeded-time: 20m}}
        charts: &charts
          kube-state-metrics: {repoUrl: "https://prometheus-community.github.io/helm-charts", version: 8.5.0}
  gpufleet:gcpTemplates:
    render:
      machineType: n1-standard-8
      gpu: {type: v100, count: 1}
      provisioning: preemptible
      publicIp: true
      zones: [us-central1-a]
      bootDisk: {type: pd-balanced, sizeGib: 100}
  gpufleet:gcpGroups:
    render: {templateRef: render, replicas: 2}
  gpufleet:nutanixClusters:
    edge:
      kubernetesVersion: v1.36.8
      clusterLabels: {env: prod}
      prism: {url: "https://prism.example.com:9440", credentials: prism, addonCredentials: prism-addons}
      controlPlaneEndpoint: {host: 10.0.0.50}
      storageContainer: default-container
      failureDomains:
        rack-1: {prismElement: pe-1, subnets: [vlan-10]}
        rack-2: {prismElement: pe-2, subnets: [vlan-10]}
        rack-3: {prismElement: pe-3, subnets: [vlan-10]}
      ntpServers: [ntp.example.com]
      proxy: {http: &proxy "http://proxy.example.com:3128", https: *proxy, noProxy: [.example.com, 10.0.0.0/24]}
      sshUsers: *operators
      registries: [{url: docker.io, credentials: dockerhub}]
      machineDefaults: {imageRef: ubuntu}
      controlPlane: {replicas: 3, apiServer: {certNames: [edge.example.com]}}
      pools:
        md-0: {failureDomain: rack-2, replicas: 2}
        gpu-0:
          failureDomain: rack-1
          gpu: {name: Ampere 40, count: 1}
          memoryGib: 64
          autoscaling: {min: 1, max: 2}
          sharing: {mps: 4}
      addons:
        loadBalancer: {addresses: [10.0.0.100-10.0.0.119]}
        charts: *charts
  gpufleet:nutanixImages:
    ubuntu:
      prism: {url: "https://prism.example.com:9440", credentials: prism}
      kubernetesVersion: v1.36.8
      url: https://images.example.com/ubuntu-2404-kube-v1.36.8.qcow2
      checksum: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  gpufleet:nutanixVms:
    workstation:
      prism: {url: "https://prism.example.com:9440", credentials: prism}
      allow: [unverified-tls]    # the VM's provider never checks Prism's certificate
      prismElement: pe-1
      subnets: [vlan-10]
      # A VM's image cannot change, and the nodes' image does with every upgrade.
      image: ubuntu-2404-desktop
      gpu: {name: NVIDIA A40-1Q, mode: vgpu}
      memoryGib: 32
  gpufleet:credentials:
    google: {serviceAccountKey: {secure: placeholder}}
    prism: {username: admin, password: {secure: placeholder}}
    prism-addons: {username: kubernetes, password: {secure: placeholder}}
    dockerhub: {username: acme, password: {secure: placeholder}}
