libtacit_a_SOURCES += \
    compiler/plan/markov/kalman.c compiler/plan/markov/kalman.h compiler/plan/markov/modes.c compiler/plan/markov/modes.h compiler/plan/markov/rule.c \
    compiler/plan/markov/smoothing.c compiler/plan/markov/smoothing.h \
    runtime/linalg/smoother.c runtime/linalg/smoother.h
