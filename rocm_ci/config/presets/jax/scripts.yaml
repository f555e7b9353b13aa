# What the scripts in JAX's ci/ folder set.
profiles:
  # build_rocm_artifacts.sh and run_bazel_test_rocm_rbe.sh
  jax_ci:
    build:
      artifacts: [jax-rocm-plugin, jax-rocm-pjrt]
      versioning: default
    test:
      backends:
        rocm:
          tags: [jax_test_gpu, -config-cuda-only, -manual]
          env:
            JAX_EXCLUDE_TEST_TARGETS: PmapTest.testSizeOverflow
            JAX_SKIP_SLOW_TESTS: "true"
            TF_CPP_MIN_LOG_LEVEL: "0"
            XLA_PYTHON_CLIENT_ALLOCATOR: platform

  # run_pytest_rocm.sh. Its allocator is left out, since each version of JAX names another.
  jax_ci_pytest:
    test: &pytest
      runner: direct
      x64: false
      deselect:
        # pytest deselects by prefix, and so takes test_computation_follows_data_prng too.
        - tests/multi_device_test.py::MultiDeviceTest::test_computation_follows_data*
        - tests/multiprocess_gpu_test.py::MultiProcessGpuTest::test_distributed_jax_visible_devices
        - tests/compilation_cache_test.py::CompilationCacheTest::test_task_using_cache_metric
      backends:
        rocm:
          env: &pytest_env
            JAX_SKIP_SLOW_TESTS: "true"
            NCCL_DEBUG: WARN
            # As pytest's filterwarnings in JAX's pyproject.toml.
            PYTHONWARNINGS: error,ignore:Protobuf gencode version,ignore:Type google._upb
            TF_CPP_MIN_LOG_LEVEL: "0"
            XLA_FLAGS: >-
              --xla_gpu_force_compilation_parallelism=1
              --xla_gpu_enable_nccl_comm_splitting=false
              --xla_gpu_enable_command_buffer=

  # run_pytest_rocm_abort.sh, of ROCm/jax
  jax_ci_pytest_abort:
    test:
      <<: *pytest
      case_timeout: 1200
      backends:
        rocm:
          env:
            <<: *pytest_env
            XLA_PYTHON_CLIENT_ALLOCATOR: platform
