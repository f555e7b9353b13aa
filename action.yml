name: rocm_ci
description: Install rocm_ci, put it on PATH, and run one of its commands.

inputs:
  run:
    description: One command line that starts with rocm_ci. Leave it out to install only.
    default: ""
  python:
    description: The Python, 3.11 or later, that rocm_ci itself runs on.
    default: python3
  artifact:
    description: Keep `path` as a workflow artifact of this name, also after a failure.
    default: ""
  path:
    description: The folder that the command wrote, as named by its --out.
    default: run

runs:
  using: composite
  steps:
    - name: Install rocm_ci
      shell: bash
      env:
        ROCM_CI_ACTION_PYTHON: ${{ inputs.python }}
      run: |
        home="$RUNNER_TEMP/rocm_ci"
        if [ ! -e "$home/bin/rocm_ci" ]; then
          "$ROCM_CI_ACTION_PYTHON" -m venv "$home/venv"
          "$home/venv/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
          # Only the command goes on PATH, so that the job's python3 stays what it was.
          mkdir -p "$home/bin"
          ln -s "$home/venv/bin/rocm_ci" "$home/bin/rocm_ci"
        fi
        echo "$home/bin" >> "$GITHUB_PATH"
    - name: Run rocm_ci
      if: inputs.run != ''
      shell: bash
      env:
        ROCM_CI_ACTION_RUN: ${{ inputs.run }}
      # A cancelled job signals only the step's first process, so rocm_ci has to be that one.
      run: eval "exec $ROCM_CI_ACTION_RUN"
    - name: Keep the results
      if: always() && inputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.path }}
        if-no-files-found: ignore
