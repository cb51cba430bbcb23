libtacit_a_SOURCES += \
    compiler/plan/posterior/answers.c \
    compiler/plan/posterior/delta.c compiler/plan/posterior/delta.h \
    compiler/plan/posterior/deviations.c compiler/plan/posterior/deviations.h \
    compiler/plan/posterior/draws.c compiler/plan/posterior/draws.h \
    compiler/plan/posterior/domain.c compiler/plan/posterior/domain.h \
    compiler/plan/posterior/errors.c compiler/plan/posterior/errors.h \
    compiler/plan/posterior/groups.c compiler/plan/posterior/groups.h \
    compiler/plan/posterior/intervals.c compiler/plan/posterior/intervals.h \
    compiler/plan/posterior/mixture.c compiler/plan/posterior/mixture.h \
    compiler/plan/posterior/predictions.c \
    compiler/plan/posterior/report.c \
    compiler/plan/posterior/requests.c compiler/plan/posterior/requests.h \
    compiler/plan/posterior/shares.c compiler/plan/posterior/shares.h \
    compiler/plan/posterior/tabulated.c compiler/plan/posterior/tabulated.h \
    compiler/plan/posterior/unfolding.c compiler/plan/posterior/unfolding.h
