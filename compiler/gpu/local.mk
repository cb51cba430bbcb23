libtacit_a_SOURCES += \
    compiler/gpu/expand.c compiler/gpu/expand.h \
    compiler/gpu/grid.c compiler/gpu/grid.h \
    compiler/gpu/offload.c compiler/gpu/offload.h \
    compiler/gpu/product.c \
    compiler/gpu/remote.c compiler/gpu/remote.h \
    compiler/gpu/spectra.c

check_PROGRAMS += tests/unit/offload
