# A Nutanix cluster whose GPU pool boots an image that this stack builds, with the driver already in it.
config:
  kubernetes:context: management
  gpufleet:nutanixImages:
    gpu-node:
      prism: {url: "https://prism.example.com:9440", credentials: prism}
      kubernetesVersion: v1.36.8
      <<: &machine
        prismElement: pe-1
        subnets: [vlan-10]
        image: ubuntu-2404-kube-v1.36.8
      gpu: {name: Ampere 40}
      build:
        steps:
          - nvidiaDriver: 580
          - run: systemctl enable nvidia-persistenced
  gpufleet:nutanixClusters:
    edge:
      kubernetesVersion: v1.36.8
      prism: {url: "https://prism.example.com:9440", credentials: prism, addonCredentials: prism-addons}
      controlPlaneEndpoint: {host: 10.0.0.50}
      driver: {source: image}
      machineDefaults: *machine
      pools:
        system: {replicas: 2}
        gpu:
          imageRef: gpu-node
          gpu: {name: Ampere 40}
          memoryGib: 64
          replicas: 2
  gpufleet:credentials:
    prism: {username: admin, password: {secure: placeholder}}
    prism-addons: {username: kubernetes, password: {secure: placeholder}}
