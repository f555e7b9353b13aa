# A workspace gets the first preset whose files it has. A preset is every YAML file in its folder.
jax: [jax/version.py, jaxlib/tools]
rocm-jax: [pjrt/tools, jaxlib_ext/tools]
