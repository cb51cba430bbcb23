libtacit_a_SOURCES += \
    compiler/plan/factor/categorical/chain.c compiler/plan/factor/categorical/shares.h \
    compiler/plan/factor/categorical/regroup.c compiler/plan/factor/categorical/regroup.h \
    compiler/plan/factor/categorical/rule.c
