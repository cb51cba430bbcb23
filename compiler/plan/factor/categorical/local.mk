libtacit_a_SOURCES += \
    compiler/plan/factor/categorical/regroup.c compiler/plan/factor/categorical/regroup.h \
    compiler/plan/factor/categorical/rule.c
