libtacit_a_SOURCES += \
    compiler/plan/sampled/categorical.c compiler/plan/sampled/family.c compiler/plan/sampled/inducing.c \
    compiler/plan/sampled/latent.h compiler/plan/sampled/origin.c compiler/plan/sampled/rule.c \
    compiler/plan/sampled/noise.c compiler/plan/sampled/noise.h \
    compiler/plan/sampled/contrast.c compiler/plan/sampled/contrast.h \
    compiler/plan/drive/batches.c compiler/plan/drive/batches.h \
    compiler/plan/drive/stream.c compiler/plan/drive/stream.h \
    compiler/plan/drive/windows.c compiler/plan/drive/windows.h \
    compiler/plan/drive/estimator.c compiler/plan/drive/estimator.h compiler/plan/drive/fixed.c \
    compiler/plan/drive/stochastic.c compiler/plan/drive/stochastic.h
