# The service that JAX's build/rocm/rocm.bazelrc names. It admits only JAX's own CI runners.
profiles:
  rocm_rbe:
    remote: &rocm_rbe
      configs: [rocm_rbe]
      build_actions: 0
      action_timeout: 9600
      pool: {configs: [rocm, single_gpu], workers: 32}
      multi_pool: {configs: [rocm, multi_gpu], workers: 32}
  rocm_rbe_dynamic:
    remote:
      <<: *rocm_rbe
      execution: dynamic
