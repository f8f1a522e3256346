name: consumer
description: A stack of its own that imports gpufleet
runtime:
  name: python
  options:
    virtualenv: venv
