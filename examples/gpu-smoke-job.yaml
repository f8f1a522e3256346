# Asks for one GPU and prints it:
#   kubectl apply -f gpu-smoke-job.yaml
#   kubectl wait --for=condition=complete --timeout=30m job/gpu-smoke && kubectl logs job/gpu-smoke
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-smoke
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: nvidia-smi
          # CUDA 12 is the last that runs on V100 and P4.
          image: nvcr.io/nvidia/cuda:12.8.1-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 1}
