libtacit_a_SOURCES += \
    compiler/plan/eliminate/kalman/engine.c compiler/plan/eliminate/kalman/engine.h \
    compiler/plan/eliminate/kalman/filtering.c compiler/plan/eliminate/kalman/filtering.h \
    compiler/plan/eliminate/kalman/query.c \
    compiler/plan/eliminate/kalman/routine.c compiler/plan/eliminate/kalman/routine.h \
    compiler/plan/eliminate/kalman/rows.c compiler/plan/eliminate/kalman/rows.h \
    compiler/plan/eliminate/kalman/running.c compiler/plan/eliminate/kalman/running.h \
    compiler/plan/eliminate/kalman/rule.c \
    compiler/plan/eliminate/kalman/smoothing.c compiler/plan/eliminate/kalman/smoothing.h
