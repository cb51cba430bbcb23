libtacit_a_SOURCES += \
    compiler/plan/factor/sites/bound.c \
    compiler/plan/factor/sites/driver.c \
    compiler/plan/factor/sites/grid.c \
    compiler/plan/factor/sites/peaks.c compiler/plan/factor/sites/peaks.h \
    compiler/plan/factor/sites/posterior.c \
    compiler/plan/factor/sites/predictor.c compiler/plan/factor/sites/predictor.h \
    compiler/plan/factor/sites/shortfall.c \
    compiler/plan/factor/sites/rule.c \
    compiler/plan/factor/sites/sites.h
