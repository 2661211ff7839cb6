# A peer of the benchmarks, and what draws their plot. `./dev bench` installs it into build/peers.
# PyTorch comes from the main environment: it is then the version that we link, which this JAX cannot sit beside.
name: hfta-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - jaxlib=0.10.*=cpu*
  - jax=0.10
  - matplotlib-base=3
