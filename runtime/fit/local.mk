libtacit_a_SOURCES += \
    runtime/fit/adam.c runtime/fit/adam.h \
    runtime/fit/arrowhead.c runtime/fit/arrowhead.h \
    runtime/fit/climb.c runtime/fit/climb.h \
    runtime/fit/control.h \
    runtime/fit/curvature.c runtime/fit/curvature.h \
    runtime/fit/inspect.c runtime/fit/inspect.h \
    runtime/fit/method.h \
    runtime/fit/polytope.c runtime/fit/polytope.h \
    runtime/fit/pool.c runtime/fit/pool.h \
    runtime/fit/profile.c runtime/fit/profile.h \
    runtime/fit/quasi_newton.c runtime/fit/quasi_newton.h \
    runtime/fit/race.c runtime/fit/race.h \
    runtime/fit/search.c runtime/fit/search.h \
    runtime/fit/survey.c runtime/fit/survey.h \
    runtime/fit/target.c runtime/fit/target.h \
    runtime/fit/trace.c runtime/fit/trace.h \
    runtime/fit/walk.c runtime/fit/walk.h

check_PROGRAMS += tests/unit/walk
check_PROGRAMS += tests/unit/search
check_PROGRAMS += tests/unit/inspect
check_PROGRAMS += tests/unit/climb
