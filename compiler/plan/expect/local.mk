libtacit_a_SOURCES += \
    compiler/plan/expect/cubature.c compiler/plan/expect/expand.c \
    compiler/plan/expect/family.h compiler/plan/expect/inducing.c \
    compiler/plan/expect/placement.c compiler/plan/expect/placement.h \
    compiler/plan/expect/residual.c compiler/plan/expect/residual.h \
    compiler/plan/expect/rule.c \
    compiler/plan/expect/start.c compiler/plan/expect/start.h \
    compiler/plan/expect/tilt.c \
    compiler/plan/expect/update.c compiler/plan/expect/update.h
