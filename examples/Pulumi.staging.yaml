# A second environment: the same program, one small cluster that can be thrown away, and the next Kubernetes version.
config:
  kubernetes:context: management-staging
  gpufleet:include: [base.yaml]
  gpufleet:gcpClusters:
    train:
      project: acme-ml-staging
      region: europe-west4
      kubernetesVersion: v1.37.4
      deletionProtection: false
      # The management cluster reaches this network, from 10.10.0.0/20.
      network: {name: staging, subnet: ml-europe-west4, apiFrom: [10.10.0.0/20]}
      controlPlane: {endpointAccess: internal}
      machineDefaults:
        image: projects/acme-ml/global/images/capi-ubuntu-2404-v1-37-4
        zones: [europe-west4-a]
      pools:
        l4: {autoscaling: null, replicas: 1}
