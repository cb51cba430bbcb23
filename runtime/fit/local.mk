libtacit_a_SOURCES += \
    runtime/fit/adam.c runtime/fit/adam.h \
    runtime/fit/climb.c runtime/fit/climb.h \
    runtime/fit/control.h \
    runtime/fit/curvature.c runtime/fit/curvature.h \
    runtime/fit/iterate.c runtime/fit/iterate.h \
    runtime/fit/walk.c runtime/fit/walk.h \
    runtime/fit/maximise.c runtime/fit/maximise.h \
    runtime/fit/pool.c runtime/fit/pool.h \
    runtime/fit/trace.c runtime/fit/trace.h

check_PROGRAMS += tests/unit/iterate
check_PROGRAMS += tests/unit/maximise
check_PROGRAMS += tests/unit/maximise_climb
