libtacit_a_SOURCES += \
    compiler/plan/factor/conjugate/collapsed.c \
    compiler/plan/factor/conjugate/collapsed.h \
    compiler/plan/factor/conjugate/collapsed_bound.c \
    compiler/plan/factor/conjugate/collapsed_fit.c \
    compiler/plan/factor/conjugate/collapsed_search.c \
    compiler/plan/factor/conjugate/family.h \
    compiler/plan/factor/conjugate/fitter.h \
    compiler/plan/factor/conjugate/posterior.c \
    compiler/plan/factor/conjugate/rule.c \
    compiler/plan/factor/conjugate/statistics.c \
    compiler/plan/factor/conjugate/summits.c \
    compiler/plan/factor/conjugate/tallies.c
