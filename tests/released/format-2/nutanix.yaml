# With the stacks of format 1, those of this folder set every key of format 2. They must never be edited.
config:
  kubernetes:context: management
  gpufleet:nutanixImages:
    built:
      prism: &prism {url: prism.example.com, credentials: prism}
      os: ubuntu-24.04
      prismElement: pe-1
      subnets: [vlan-10]
      image: base
      project: ml
      categories: {Team: ml}
      build: {steps: [{nvidiaDriver: 580, kernelModules: proprietary}]}
    imported:
      prism: *prism
      kubernetesVersion: v1.34.3
      url: https://images.example.com/ubuntu-2404-kube-v1.34.3.qcow2
      checksum: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  gpufleet:nutanixClusters:
    racks:
      kubernetesVersion: v1.34.3
      prism: *prism
      controlPlaneEndpoint: {host: 10.0.0.50}
      clusterLabels: {env: prod}
      failureDomains:
        rack-1: {prismElement: pe-1, subnets: [vlan-10]}
        rack-2: {prismElement: pe-2, subnets: [vlan-10]}
      ntpServers: [ntp.example.com]
      proxy: {https: "http://proxy.example.com:3128"}
      sshUsers: [{name: ops, keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f]}]
      registries: [{url: docker.io, credentials: prism}, {url: mirror.example.com, mirror: true}]
      addons:
        loadBalancer: {addresses: [10.0.0.100-10.0.0.119]}
        manifests: [quota.yml]
        charts: {web: {repoUrl: "https://charts.example.com", version: 6.9.2}}
      machineDefaults:
        imageRef: imported
        os: ubuntu-24.04
        project: ml
        categories: {Team: ml}
        kubelet: {maxPods: 64}
        allow: [node-memory]
      controlPlane:
        os: ubuntu-24.04
        project: ops
        categories: {Role: plane}
        kubelet: {maxPods: 50}
        allow: [endpoint]
        apiServer: {certNames: [edge.example.com]}
      pools:
        cpu: {failureDomain: rack-2, renamedFrom: first, healthCheck: {maxUnhealthy: 1}}
        small: {failureDomain: rack-1, gpu: {name: Ampere 40}, autoscaling: {min: 0, max: 2}, sharing: {timeSlices: 2}}
        large:
          failureDomain: rack-1
          gpu: {name: Ampere 40, count: 2}
          os: ubuntu-24.04
          memoryGib: 64
          project: research
          categories: {Team: research}
          kubelet: {maxPods: 80}
          allow: [os]
    adopted:
      kubernetesVersion: v1.34.3
      prism: *prism
      retainOnDelete: true
      controlPlaneEndpoint: {host: 10.0.0.51}
      failureDomains: {rack-1: {prismElement: pe-1, subnets: [vlan-10]}}
      machineDefaults: {image: ubuntu-2404-kube-v1.34.3}
      adopt:
        defaults: false
        without: [kube-vip]
        order: {ntp.servers: [b.example.com]}
        secrets: {pc-creds: their-login}
        failureDomains: {rack-1: their-rack@d0d587cb9c}
        pools:
          md-0: {defaults: false, without: [boot-type], order: {spec.taints: [b]}, inherits: worker-config@0123456789}
      pools:
        md-0: {failureDomain: rack-1}
  gpufleet:nutanixVms:
    data:
      prism: *prism
      prismElement: pe-1
      subnets: [vlan-10]
      imageRef: imported
      project: ml
      categories: {Team: ml}
      dataDisks: [{sizeGib: 500}]
      overrides: {description: Set by hand}
      allow: [vm-edit]
      deletionProtection: true
  gpufleet:credentials:
    prism: {username: admin, password: {secure: placeholder}}
