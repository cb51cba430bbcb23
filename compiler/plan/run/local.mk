libtacit_a_SOURCES += \
    compiler/plan/run/footprint.c compiler/plan/run/footprint.h \
    compiler/plan/run/impossible.c compiler/plan/run/impossible.h \
    compiler/plan/run/plan.c \
    compiler/plan/run/rows.c compiler/plan/run/rows.h \
    compiler/plan/run/run.c \
    compiler/plan/run/terms.c compiler/plan/run/terms.h
