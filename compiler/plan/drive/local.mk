libtacit_a_SOURCES += \
    compiler/plan/drive/batches.c compiler/plan/drive/batches.h \
    compiler/plan/drive/components.c compiler/plan/drive/components.h \
    compiler/plan/drive/condense.c compiler/plan/drive/condense.h \
    compiler/plan/drive/contrast.c compiler/plan/drive/contrast.h \
    compiler/plan/drive/effort.c compiler/plan/drive/effort.h \
    compiler/plan/drive/estimator.c compiler/plan/drive/estimator.h \
    compiler/plan/drive/explore.c compiler/plan/drive/explore.h \
    compiler/plan/drive/fixed.c \
    compiler/plan/drive/noise.c compiler/plan/drive/noise.h \
    compiler/plan/drive/objective.c compiler/plan/drive/objective.h \
    compiler/plan/drive/pass.c compiler/plan/drive/pass.h \
    compiler/plan/drive/regrow.c compiler/plan/drive/regrow.h \
    compiler/plan/drive/reshare.c compiler/plan/drive/reshare.h \
    compiler/plan/drive/soften.c compiler/plan/drive/soften.h \
    compiler/plan/drive/stages.c compiler/plan/drive/stages.h \
    compiler/plan/drive/stochastic.c compiler/plan/drive/stochastic.h \
    compiler/plan/drive/stream.c compiler/plan/drive/stream.h \
    compiler/plan/drive/sweep.c compiler/plan/drive/sweep.h \
    compiler/plan/drive/windows.c compiler/plan/drive/windows.h
