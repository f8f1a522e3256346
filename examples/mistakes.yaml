# Three mistakes, to show what `gpufleet check` says.
config:
  gpufleet:gcpTemplates:
    render:
      edition: 2
      publicIp: true
      gpu: {type: v100, count: 3}
    serve:
      edition: 2
      gpu: {type: l4}
      bootDisk: {type: pd-standard}
      provisoning: spot
