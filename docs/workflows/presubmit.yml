# Builds a pull request's wheels and tests them on remote GPUs. The runner needs ROCm, but no GPU.
# It uses a profile named rbe in the repository's rocm_ci.yaml.
name: ROCm presubmit

on:
  pull_request:
  workflow_dispatch:
    inputs:
      halt-for-connection:
        description: Keep the runner for 30 minutes if the tests fail
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    # A fork's code gets neither the service's token nor a self-hosted runner.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ${{ vars.ROCM_BUILD_RUNNER }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.ROCM_CI_REPOSITORY }}
          ref: ${{ vars.ROCM_CI_REF }}
          path: .tools/rocm_ci
          persist-credentials: false
      - name: Build
        uses: ./.tools/rocm_ci
        env:
          RBE_TOKEN: ${{ secrets.RBE_TOKEN }}
        with:
          run: rocm_ci build jaxlib plugin pjrt --profile jax_ci --profile rbe
      - name: Test
        uses: ./.tools/rocm_ci
        env:
          RBE_TOKEN: ${{ secrets.RBE_TOKEN }}
          ROCM_CI_HALT_FOR_CONNECTION: ${{ inputs.halt-for-connection }}
        with:
          run: rocm_ci test --profile jax_ci --profile rbe --out run
          artifact: presubmit
