config:
  kubernetes:context: management
  gpufleet:nutanixImages:
    imported:
      prism: &prism
        url: https://prism.example.com:9441
        credentials: prism
        caBundle: |
          -----BEGIN CERTIFICATE-----
          MIIBiTCCAS+gAwIBAgIUAlMHL3ojZy/OOoCB1YjwWW5hMc4wCgYIKoZIzj0EAwIw
          GTEXMBUGA1UEAwwOdGVzdC1hdXRob3JpdHkwIBcNMjYxMjI2MTYzOTQ2WhgPMjEy
          NjEyMDIxNjM5NDZaMBkxFzAVBgNVBAMMDnRlc3QtYXV0aG9yaXR5MFkwEwYHKoZI
          zj0CAQYIKoZIzj0DAQcDQgAEVRtpyeQjtLK6fIizFEDG2+CoFwJPIAnw4NGIAHfn
          ZtYFW548otKF+dPVE/eHx8ojlJ6Gp1OrX0k9c4+EFtMiWKNTMFEwHQYDVR0OBBYE
          FBmEJh+zC/JZI11T9vj9uWT6Fi5vMB8GA1UdIwQYMBaAFBmEJh+zC/JZI11T9vj9
          uWT6Fi5vMA8GA1UdEwEB/wQFMAMBAf8wCgYIKoZIzj0EAwIDSAAwRQIhAOO9TS6U
          v0dx/Y8dh57hrSLRLXUfXTCAB1O1ikmykGCvAiAHFvvxp5BlPXNbQBzSPWna4ecL
          PYCr2lRF0Yqij/DyyA==
          -----END CERTIFICATE-----
      kubernetesVersion: v1.34.3
      url: https://images.example.com/ubuntu-2404-kube-v1.34.3.qcow2
      checksum: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
      retain: false
    built:
      prism: *prism
      kubernetesVersion: v1.34.3
      imageRef: imported
      liveChecks: false
      <<: &machine
        prismElement: pe-1
        subnets: [vlan-10, 0f0e0d0c-0b0a-4908-8706-050403020100]
        bootType: uefi
        vcpuSockets: 4
        vcpusPerSocket: 2
        memoryGib: 24
        bootDisk: {sizeGib: 80}
      gpu: {name: Ampere 40}
      build:
        userData: "#cloud-config\npackages: [git]\n"
        timeoutSeconds: 3000
        keepSourceImage: true
        ssh: {credentials: builder, port: 2222, timeoutSeconds: 600}
        steps:
          - run: echo hello
          - script: step.sh
          - {upload: step.sh, to: /usr/local/bin/step}
          - nvidiaDriver: 580
    plain: {prism: *prism, prismElement: pe-1, subnets: [vlan-10], image: base, build: {}}
  gpufleet:nutanixClusters:
    every-key:
      clusterName: renamed
      namespace: ml
      kubernetesVersion: v1.34.3
      podCidr: 172.16.0.0/16
      serviceCidr: 172.20.0.0/20
      serviceDomain: example.internal
      deletionProtection: true
      wait: true
      createTimeoutSeconds: 1200
      deleteTimeoutSeconds: 900
      liveChecks: false
      prism: *prism
      controlPlaneEndpoint: {host: 10.0.0.50, port: 6443}
      clusterClass: ours
      storageContainer: container
      registries: [{url: "https://docker.io", credentials: prism}, {url: us-docker.pkg.dev}]
      driver: {version: 580.95.05-grid, repository: registry.example.com/nvidia, licenseCredentials: vgpu}
      addons: {gpuOperator: {version: v26.3.3}}
      patches: [{kind: NutanixClusterConfig, merge: {spec: {ntp: {servers: [ntp.example.com]}}}}]
      machineDefaults: {<<: *machine, imageRef: built}
      controlPlane: {<<: *machine, replicas: 3, image: ubuntu-2404-kube-v1.34.3}
      pools:
        cpu: {imageRef: imported, replicas: 2}
        virtual:
          <<: *machine
          gpu: {name: NVIDIA A40-24Q, mode: vgpu, count: 2}
          image: ubuntu-2404-kube-v1.33.7
          holdUpgrade: true
          autoscaling: {min: 0, max: 8}
          rollout: {maxSurge: 1}
          sharing: {timeSlices: 2}
          gpuTaint: true
          labels: {example.com/team: ml}
          taints: [{key: team}]
          patches: [{kind: MachineDeployment, merge: {spec: {minReadySeconds: 5}}}]
    bare:
      kubernetesVersion: v1.34.3
      prism: {url: prism.example.com, credentials: prism, insecure: true}
      controlPlaneEndpoint: {host: 10.0.0.51}
      machineDefaults: {prismElement: pe-1, subnets: [vlan-10], image: rocky-9-kube-v1.34.3, gpu: {deviceId: 8757}}
      controlPlane: {imageRef: imported}
      pools: {inherits: {}}
  gpufleet:nutanixVms:
    every-key: {<<: *machine, prism: *prism, imageRef: built, gpu: {name: Ampere 40}, userData: hello, liveChecks: false}
    bare: {prism: *prism, prismElement: pe-1, subnets: [vlan-10], image: base}
  gpufleet:credentials:
    prism: {username: admin, password: {secure: placeholder}}
    builder: {username: builder, privateKey: {secure: placeholder}}
    vgpu: {token: {secure: placeholder}}
