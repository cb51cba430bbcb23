# The peers. PyTorch comes from conda-forge, which has a build without CUDA.
name: tacit-peers
channels:
  - conda-forge
dependencies:
  - python=3.12
  - cmdstan=2.39.0
  - pytorch-cpu=2.13.0
  - pip
  - pip:
      - arviz-stats==1.3.3
      - bridgestan==2.9.0 # nutpie compiles Stan programs with it
      - celerite2==0.3.3
      - elephant==1.2.1
      - faiss-cpu==1.16.1
      - flax==0.12.8 # for the authors' C3PO
      - GPy==1.15.0
      - gpytorch==1.14
      - jax==0.10.2
      - matplotlib==3.11.2 # GPy imports it
      - numpy==2.4.6
      - numpyro==0.22.0
      - nutpie==0.16.11
      - optax==0.2.9
      - scikit-learn==1.9.1
      - tomotopy==0.14.0
