libtacit_a_SOURCES += \
    compiler/plan/eliminate/gaussian/assemble.c \
    compiler/plan/eliminate/gaussian/evidence.c \
    compiler/plan/eliminate/gaussian/integrate.c compiler/plan/eliminate/gaussian/integrate.h \
    compiler/plan/eliminate/gaussian/long_sum.c \
    compiler/plan/eliminate/gaussian/layout.c \
    compiler/plan/eliminate/gaussian/perturb.c \
    compiler/plan/eliminate/gaussian/proper.c \
    compiler/plan/eliminate/gaussian/query.c \
    compiler/plan/eliminate/gaussian/rule.c \
    compiler/plan/eliminate/gaussian/system.c compiler/plan/eliminate/gaussian/system.h
