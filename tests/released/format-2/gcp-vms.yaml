# With the stacks of format 1, those of this folder set every key of format 2. They must never be edited.
config:
  gpufleet:gcpTemplates:
    serve: {project: acme-ml, gpu: {type: l4}, tags: [serve]}
    installs: {project: acme-ml, gpu: {type: v100}, publicIp: true, startupScript: echo hello, metadata: {a: b}}
    rack: {project: acme-ml, gpu: {type: gb200}, provisioning: reservation-bound, reservation: block}
  gpufleet:gcpGroups:
    queue:
      templateRef: serve
      zones: [us-central1-a]
      deletionProtection: false
      allow: [placement]
      healthCheck: {port: 8080, path: /healthz, initialDelaySeconds: 300, openFirewall: true}
      autoscaling:
        min: 0
        max: 4
        metric: {name: pubsub.googleapis.com/subscription/num_undelivered_messages, filter: a = b, perInstance: 5}
    theirs: {template: projects/acme-ml/global/instanceTemplates/theirs, zones: [us-central1-a], externalSize: true}
    rack: {templateRef: rack, zones: [us-central1-a], replicas: 18, workloadPolicy: nvl72}
    installs: {templateRef: installs, zones: [us-central1-a]}
  gpufleet:budget: {monthlyUsd: 10000000, gpus: 1000, assume: {theirs: {machines: 2, gpusEach: 1}}}
  gpufleet:prices: {hourly: {theirs: 1, rack: 50}, monthlyPerGib: {hyperdisk-balanced: 0.1}}
