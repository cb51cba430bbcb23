libtacit_a_SOURCES += \
    runtime/sample/chains.c runtime/sample/chains.h \
    runtime/sample/diagnostics.c runtime/sample/diagnostics.h \
    runtime/sample/metric.c runtime/sample/metric.h \
    runtime/sample/modes.c runtime/sample/modes.h \
    runtime/sample/nuts.c runtime/sample/nuts.h \
    runtime/sample/pareto.c runtime/sample/pareto.h \
    runtime/sample/trajectory.c runtime/sample/trajectory.h \
    runtime/sample/wide.h
