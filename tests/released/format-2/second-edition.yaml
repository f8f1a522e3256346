# With the stacks of format 1, those of this folder set every key of format 2. They must never be edited.
# An entry that has no `edition` could not take these keys.
config:
  kubernetes:context: management
  gpufleet:nutanixClusters:
    scaled:
      edition: 2
      kubernetesVersion: v1.34.3
      prism: {url: prism.example.com, credentials: prism}
      controlPlaneEndpoint: {host: 10.0.0.50}
      addons: {autoscaler: {extraArgs: {scan-interval: 20s}}}
      machineDefaults: {prismElement: pe-1, subnets: [vlan-10], image: ubuntu-2404-kube-v1.34.3, gpu: {name: Ampere 40}}
      pools:
        first: {autoscaling: {min: 0, max: 2}, priority: 10}
        second: {autoscaling: {min: 0, max: 2}, gpu: null}
  gpufleet:credentials:
    prism: {username: admin, password: {secure: placeholder}}
