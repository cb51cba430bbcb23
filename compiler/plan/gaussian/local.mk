libtacit_a_SOURCES += \
    compiler/plan/gaussian/assemble.c compiler/plan/gaussian/integrate.c \
    compiler/plan/gaussian/layout.c compiler/plan/gaussian/query.c \
    compiler/plan/gaussian/rule.c compiler/plan/gaussian/system.c \
    compiler/plan/gaussian/system.h
