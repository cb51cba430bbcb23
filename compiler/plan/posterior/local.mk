libtacit_a_SOURCES += \
    compiler/plan/posterior/draws.c compiler/plan/posterior/draws.h
