libtacit_a_SOURCES += \
    compiler/plan/eliminate/kalman/routine.c compiler/plan/eliminate/kalman/routine.h \
    compiler/plan/eliminate/kalman/rule.c \
    compiler/plan/eliminate/kalman/smoothing.c compiler/plan/eliminate/kalman/smoothing.h
