libtacit_a_SOURCES += \
    compiler/plan/sites/bound.c compiler/plan/sites/driver.c \
    compiler/plan/sites/grid.c compiler/plan/sites/posterior.c \
    compiler/plan/sites/peaks.c compiler/plan/sites/peaks.h \
    compiler/plan/sites/predictor.c compiler/plan/sites/predictor.h \
    compiler/plan/sites/rule.c compiler/plan/sites/sites.h
