libtacit_a_SOURCES += \
    compiler/simulate/evidence.c compiler/simulate/evidence.h \
    compiler/simulate/forecast.c compiler/simulate/forecast.h \
    compiler/simulate/formula.c compiler/simulate/formula.h \
    compiler/simulate/function.c compiler/simulate/function.h \
    compiler/simulate/future.c compiler/simulate/future.h \
    compiler/simulate/law.c compiler/simulate/law.h \
    compiler/simulate/paths.c compiler/simulate/paths.h \
    compiler/simulate/posterior.c compiler/simulate/posterior.h \
    compiler/simulate/recursion.c compiler/simulate/recursion.h \
    compiler/simulate/simulate.c compiler/simulate/simulate.h \
    compiler/simulate/tabulate.c compiler/simulate/tabulate.h
