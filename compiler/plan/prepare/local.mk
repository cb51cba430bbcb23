libtacit_a_SOURCES += \
    compiler/plan/prepare/adequacy.c compiler/plan/prepare/adequacy.h \
    compiler/plan/prepare/basis.c compiler/plan/prepare/basis.h \
    compiler/plan/prepare/gaps.c \
    compiler/plan/prepare/inducing.c compiler/plan/prepare/inducing.h \
    compiler/plan/prepare/intercept.c compiler/plan/prepare/intercept.h \
    compiler/plan/prepare/residual.c compiler/plan/prepare/residual.h \
    compiler/plan/prepare/split.c \
    compiler/plan/prepare/summed.c compiler/plan/prepare/summed.h \
    compiler/plan/prepare/tangent.c compiler/plan/prepare/tangent.h \
    compiler/plan/prepare/widen.c
