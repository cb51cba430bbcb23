libtacit_a_SOURCES += runtime/gpu/card.h runtime/gpu/cuda.h runtime/gpu/driver.c runtime/gpu/libraries.c
