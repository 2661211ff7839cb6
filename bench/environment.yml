# The tools that the benchmarks compare against. `./dev bench` installs it into build/peers.
name: hfta-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu_mkl*
  - jaxlib=0.10.*=cpu*
  - jax=0.10
  - optuna=4
