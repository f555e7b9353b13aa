test:
  backend: rocm
