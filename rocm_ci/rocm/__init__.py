"""ROCm installs and GPUs."""
