name: gpufleet
description: GPU Kubernetes clusters and GPU VMs on Google Cloud and Nutanix
runtime:
  name: python
  options:
    virtualenv: .venv
