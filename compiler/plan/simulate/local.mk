libtacit_a_SOURCES += \
    compiler/plan/simulate/formula.c compiler/plan/simulate/formula.h \
    compiler/plan/simulate/function.c compiler/plan/simulate/function.h \
    compiler/plan/simulate/law.c compiler/plan/simulate/law.h \
    compiler/plan/simulate/posterior.c compiler/plan/simulate/posterior.h \
    compiler/plan/simulate/recursion.c compiler/plan/simulate/recursion.h \
    compiler/plan/simulate/simulate.c compiler/plan/simulate/simulate.h \
    compiler/plan/simulate/tabulate.c compiler/plan/simulate/tabulate.h
