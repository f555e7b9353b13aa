test:
  backend: rocm
  files: [tests]
  targets: []
  backends:
    rocm:
      targets: &gpu_targets
        - //tests:gpu_tests
        - //tests:backend_independent_tests
        - //tests/pallas:gpu_tests
        - //tests/pallas:backend_independent_tests
      tags: [jax_test_gpu, -config-cuda-only]
    cuda:
      targets: *gpu_targets
      tags: [jax_test_gpu]
    cpu:
      targets:
        - //tests:cpu_tests
        - //tests:backend_independent_tests
