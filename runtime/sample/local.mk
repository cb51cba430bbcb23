libtacit_a_SOURCES += \
    runtime/sample/pareto.c runtime/sample/pareto.h
