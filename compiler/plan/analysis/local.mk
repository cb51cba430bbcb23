libtacit_a_SOURCES += \
    compiler/plan/analysis/addends.c compiler/plan/analysis/addends.h \
    compiler/plan/analysis/affine.c compiler/plan/analysis/affine.h \
    compiler/plan/analysis/classes.c compiler/plan/analysis/classes.h \
    compiler/plan/analysis/known.c compiler/plan/analysis/known.h \
    compiler/plan/analysis/modes.c compiler/plan/analysis/modes.h \
    compiler/plan/analysis/positive_link.c compiler/plan/analysis/positive_link.h \
    compiler/plan/analysis/process.c compiler/plan/analysis/process.h
