libtacit_a_SOURCES += \
    compiler/plan/faults.c compiler/plan/faults.h \
    compiler/plan/plan.h \
    compiler/plan/quadrature.c compiler/plan/quadrature.h \
    compiler/plan/recipe.c compiler/plan/recipe.h \
    compiler/plan/rounding.c compiler/plan/rounding.h \
    compiler/plan/rules.h \
    compiler/plan/saved.c compiler/plan/saved.h \
    compiler/plan/state.c compiler/plan/state.h
include compiler/plan/analysis/local.mk
include compiler/plan/drive/local.mk
include compiler/plan/eliminate/discrete/local.mk
include compiler/plan/eliminate/gaussian/local.mk
include compiler/plan/eliminate/kalman/local.mk
include compiler/plan/factor/categorical/local.mk
include compiler/plan/factor/conjugate/local.mk
include compiler/plan/factor/groups/local.mk
include compiler/plan/factor/normal/local.mk
include compiler/plan/factor/paths/local.mk
include compiler/plan/factor/sites/local.mk
include compiler/plan/nuts/local.mk
include compiler/plan/posterior/local.mk
include compiler/plan/prepare/local.mk
include compiler/plan/rest/local.mk
include compiler/plan/run/local.mk
include compiler/plan/start/local.mk
