apiVersion: v1
kind: Namespace
metadata:
  name: ml
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
  namespace: ml
spec:
  hard:
    requests.nvidia.com/gpu: "16"
