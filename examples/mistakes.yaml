# Three mistakes, to show what `gpufleet check` says.
config:
  gpufleet:gcpTemplates:
    render:
      publicIp: true
      gpu: {type: v100, count: 3}
    serve:
      gpu: {type: l4}
      bootDisk: {type: pd-standard}
      provisoning: spot
