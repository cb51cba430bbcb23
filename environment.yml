# The compiler and libraries that build Tacit without root. docs/install.md gives the steps.
name: tacit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - binutils
  - make
  - autoconf
  - automake
  - pkg-config
  - flex
  - bison
  - llvmdev>=20
  - libopenblas=*=*openmp*
  - openblas
  - liblapacke
  - fftw
  - sleef
  - libcamd
  - libzip
  - zlib
  - jansson
  - nettle
  - xxhash
  - libmatio
  - hdf5
  - openmpi
  - plplot
  - pango
  - glib
  - expat
  - cmocka
