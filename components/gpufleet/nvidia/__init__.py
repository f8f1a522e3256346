"""NVIDIA cards, their drivers, sharing, and the GPU Operator's values."""
