# Every count of every GPU, since each derives a machine type, a disk and an image.
config:
  gpufleet:gcpTemplates:
    k80-x1: {gpu: {type: k80, count: 1}, allow: [gpu-retired]}
    k80-x2: {gpu: {type: k80, count: 2}, allow: [gpu-retired]}
    k80-x4: {gpu: {type: k80, count: 4}, allow: [gpu-retired]}
    k80-x8: {gpu: {type: k80, count: 8}, allow: [gpu-retired]}
    p100-x1: {gpu: {type: p100, count: 1}, allow: [gpu-retired]}
    p100-x2: {gpu: {type: p100, count: 2}, allow: [gpu-retired]}
    p100-x4: {gpu: {type: p100, count: 4}, allow: [gpu-retired]}
    p4-x1: {gpu: {type: p4, count: 1}, allow: [gpu-retired]}
    p4-x2: {gpu: {type: p4, count: 2}, allow: [gpu-retired]}
    p4-x4: {gpu: {type: p4, count: 4}, allow: [gpu-retired]}
    t4-x1: {gpu: {type: t4, count: 1}, allow: [gpu-retired]}
    t4-x2: {gpu: {type: t4, count: 2}, allow: [gpu-retired]}
    t4-x4: {gpu: {type: t4, count: 4}, allow: [gpu-retired]}
    v100-x1: {gpu: {type: v100, count: 1}}
    v100-x2: {gpu: {type: v100, count: 2}}
    v100-x4: {gpu: {type: v100, count: 4}}
    v100-x8: {gpu: {type: v100, count: 8}}
    l4-x1: {gpu: {type: l4, count: 1}}
    l4-x2: {gpu: {type: l4, count: 2}}
    l4-x4: {gpu: {type: l4, count: 4}}
    l4-x8: {gpu: {type: l4, count: 8}}
    rtx-pro-6000-x1: {gpu: {type: rtx-pro-6000, count: 1}}
    rtx-pro-6000-x2: {gpu: {type: rtx-pro-6000, count: 2}}
    rtx-pro-6000-x4: {gpu: {type: rtx-pro-6000, count: 4}}
    rtx-pro-6000-x8: {gpu: {type: rtx-pro-6000, count: 8}}
    a100-x1: {gpu: {type: a100, count: 1}}
    a100-x2: {gpu: {type: a100, count: 2}}
    a100-x4: {gpu: {type: a100, count: 4}}
    a100-x8: {gpu: {type: a100, count: 8}}
    a100-x16: {gpu: {type: a100, count: 16}}
    a100-80gb-x1: {gpu: {type: a100-80gb, count: 1}}
    a100-80gb-x2: {gpu: {type: a100-80gb, count: 2}}
    a100-80gb-x4: {gpu: {type: a100-80gb, count: 4}}
    a100-80gb-x8: {gpu: {type: a100-80gb, count: 8}}
    h100-x1: {gpu: {type: h100, count: 1}}
    h100-x2: {gpu: {type: h100, count: 2}}
    h100-x4: {gpu: {type: h100, count: 4}}
    h100-x8: {gpu: {type: h100, count: 8}}
    h100-mega-x8: {gpu: {type: h100-mega, count: 8}}
    h200-x8: {gpu: {type: h200, count: 8}}
    b200-x8: {gpu: {type: b200, count: 8}}
    gb200-x4: {gpu: {type: gb200, count: 4}, provisioning: reservation-bound, reservation: block}
    gb300-x4: {gpu: {type: gb300, count: 4}, provisioning: reservation-bound, reservation: block}
