# yaml-language-server: $schema=components/gpufleet/stack.schema.json
# This stack runs in the sandbox (`make demo`). Its passphrase is "sandbox", and its passwords open nothing.
encryptionsalt: v1:2fxGq5iAi7o=:v1:T3JcEpae1yWAAUwB:TXhX+l1UrJCJdccRZIjxmRiYhbXTiA==
config:
  kubernetes:context: gpufleet-sandbox
  gpufleet:gcpClusters:
    train:
      project: gpufleet-sandbox
      region: us-central1
      kubernetesVersion: v1.36.8
      deletionProtection: false
      machineDefaults:
        image: projects/gpufleet-sandbox/global/images/capi-ubuntu-2404-v1-36-8
      pools:
        v100:
          machineType: n1-standard-8
          gpu: {type: v100, count: 1}
          zones: [us-central1-a]
          replicas: 1
        l4:
          gpu: {type: l4, count: 2}
          zones: [us-central1-a, us-central1-b]
          provisioning: spot
          autoscaling: {min: 1, max: 4}
          sharing: {timeSlices: 4}
  gpufleet:nutanixClusters:
    edge:
      kubernetesVersion: v1.36.8
      deletionProtection: false
      # CAREN does not run in the sandbox: the API server accepts this cluster, and no machine follows.
      wait: false
      liveChecks: false
      prism: {url: "https://prism.invalid:9440", credentials: prism, addonCredentials: prism-addons}
      controlPlaneEndpoint: {host: 10.0.0.50}
      storageContainer: default-container
      registries: [{url: "https://docker.io", credentials: dockerhub}]
      machineDefaults:
        prismElement: pe-1
        subnets: [vlan-10]
        image: ubuntu-2404-kube-v1.36.8
      pools:
        md-0:
          autoscaling: {min: 2, max: 2}
        gpu-0:
          gpu: {name: Ampere 40, count: 1}
          autoscaling: {min: 1, max: 1}
  gpufleet:credentials:
    prism:
      username: admin
      password: {secure: "v1:cZrpNtkDcZuXGfhw:LWPc0kCNqeRozkS8VUv+dhEgmsR9253pBIu0UKXC"}
    dockerhub:
      username: acme
      password: {secure: "v1:RYejnTCLSjdhCC7l:SQCaV/ADLon4+9pTYWjjle3YHtsWuTRvxSmMRvhz"}
    prism-addons:
      username: kubernetes
      password: {secure: "v1:cZrpNtkDcZuXGfhw:LWPc0kCNqeRozkS8VUv+dhEgmsR9253pBIu0UKXC"}
