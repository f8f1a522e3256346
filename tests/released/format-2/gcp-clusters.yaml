# With the stacks of format 1, those of this folder set every key of format 2. They must never be edited.
config:
  kubernetes:context: management
  gpufleet:gcpAccess:
    ml:
      project: acme-ml
      name: fleet
      capgKey: true
      capgPrincipals: ["serviceAccount:acme-ops.svc.id.goog[capg-system/capg-manager]"]
      loadBalancers: false
      volumes: true
      otherAccounts: [plane@acme-ml.iam.gserviceaccount.com, data@acme-ml.iam.gserviceaccount.com]
  gpufleet:gcpClusters:
    stock:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      accessRef: ml
      clusterLabels: {env: prod}
      network: {subnetCidr: 10.10.0.0/20, mtu: 8896, sshFrom: [35.235.240.0/20]}
      sshUsers: [{name: ops, keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f]}]
      proxy: {http: "http://proxy.example.com:3128", https: "http://proxy.example.com:3128", noProxy: [.example.com]}
      registries:
        - {url: us-central1-docker.pkg.dev}
        - {url: docker.io, credentials: registry}
        - url: mirror.example.com
          mirror: true
          caBundle: &authority |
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
      addons:
        storage: {enabled: true, defaultClass: pd-ssd, repository: mirror.example.com/k8s}
        autoscaler: {extraArgs: {scan-interval: 20s}}
        manifests: [quota.yml]
        charts:
          web: {repoUrl: "https://charts.example.com", chart: podinfo, version: 6.9.2, namespace: web, values: {a: 1}}
      machineDefaults:
        os: ubuntu-24.04
        kubelet: {maxPods: 64}
        cloudLabels: {team: ml}
        tags: [ml]
        metadata: {enable-oslogin: "TRUE"}
        zones: [us-central1-a]
      controlPlane:
        os: ubuntu-22.04
        machineType: n2-standard-4
        serviceAccount: plane@acme-ml.iam.gserviceaccount.com
        kubelet: {extraArgs: {v: "2"}}
        cloudLabels: {role: plane}
        tags: [plane]
        metadata: {role: plane}
        localSsds: 1
        localSsdMount: /mnt/scratch
        bootDisk: {kmsKey: projects/acme-ml/locations/us-central1/keyRings/ring/cryptoKeys/disks}
        apiServer:
          certNames: [api.example.com]
          extraArgs: {audit-log-maxage: "30"}
          oidc:
            issuerUrl: https://login.example.com
            clientId: kubernetes
            usernameClaim: email
            groupsClaim: groups
            caBundle: *authority
        patches:
          - kind: KubeadmControlPlane
            json: [{op: add, path: /spec/kubeadmConfigSpec/postKubeadmCommands, value: ["echo {{ v1.region }}"]}]
            jinja: true
      pools:
        system: {renamedFrom: first, healthCheck: {enabled: false}}
        sliced:
          gpu: {type: l4}
          zones: [us-central1-a, us-central1-b]
          provisioning: spot
          autoscaling: {min: 0, max: 4}
          priority: 10
          sharing: {timeSlices: 4}
          labels: {example.com/team: ml}
          healthCheck: {startupSeconds: 900, notReadySeconds: 400, silentSeconds: 200, maxUnhealthy: 3}
        shared:
          machineType: n1-standard-8
          gpu: {type: t4}
          os: ubuntu-22.04
          autoscaling: {min: 0, max: 2}
          sharing: {mps: 2}
          serviceAccount: data@acme-ml.iam.gserviceaccount.com
          kubelet: {maxPods: 32}
          cloudLabels: {pool: shared}
          tags: [shared]
          metadata: {pool: shared}
          localSsds: 1
          localSsdMount: /var/lib/containerd
          allow: [os-mix]
    internal:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.35.4
      network: {name: shared, subnet: ml, hostProject: acme-net, egress: existing-nat}
      proxy: {https: "http://proxy.example.com:3128"}
      packageMirror: https://packages.example.com/k8s
      packageSigningKey: |
        -----BEGIN PGP PUBLIC KEY BLOCK-----

        Q2FuYXJ5
        =AAAA
        -----END PGP PUBLIC KEY BLOCK-----
      machineDefaults: {os: ubuntu-24.04}
      controlPlane: {endpointAccess: internal}
      pools:
        whole: {gpu: {type: l4}, zones: [us-central1-a]}
        held: {gpu: {type: l4}, zones: [us-central1-b], holdUpgrade: true}
    let-go:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      retainOnDelete: true
      network: {name: office, egress: existing-nat, apiFrom: [10.1.0.0/16]}
      serviceAccount: nodes@acme-ml.iam.gserviceaccount.com
      machineDefaults:
        image: capi-ubuntu-2404-v1-34-3
        machineType: n2-standard-4
        serviceAccount: nodes@acme-ml.iam.gserviceaccount.com
        localSsds: 1
        localSsdMount: /mnt/scratch
      controlPlane: {endpointAccess: internal, replicas: 3}
      pools:
        cpu: {zones: [us-central1-a]}
    adopted:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.34.3
      machineDefaults: {image: capi-ubuntu-2404-v1-34-3, machineType: n1-standard-4}
      adopt:
        defaults: false
        without: [start-timeout]
        order: {controllerManager.extraArgs: [cloud-provider]}
        infrastructure: theirs
        controlPlane: their-plane
        machineTemplate: their-plane@0123456789
        pools:
          gpu:
            name: their-gpus
            zone: us-central1-a
            defaults: false
            without: [node-name]
            order: {nodeRegistration.taints: [b, a]}
            machineTemplate: their-gpus@0123456789
            bootstrapTemplate: their-gpus@0123456789
            accelerator: zones/us-central1-a/acceleratorTypes/nvidia-tesla-v100
            heldVersion: v1.33.7
      pools:
        gpu: {gpu: {type: v100}, zones: [us-central1-a], holdUpgrade: true, taints: [{key: a}, {key: b}]}
  gpufleet:prices: {hourly: {g2-standard-4: 0.5}, monthlyPerGib: {pd-balanced: 0.1}}
  gpufleet:credentials:
    registry: {username: acme, password: {secure: placeholder}}
