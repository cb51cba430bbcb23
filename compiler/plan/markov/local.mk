libtacit_a_SOURCES += \
    compiler/plan/markov/modes.c compiler/plan/markov/modes.h compiler/plan/markov/rule.c \
    runtime/linalg/smoother.c runtime/linalg/smoother.h
