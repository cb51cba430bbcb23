libtacit_a_SOURCES += \
    compiler/plan/rest/categorical.c \
    compiler/plan/rest/family.c \
    compiler/plan/rest/function.c \
    compiler/plan/rest/latent.h \
    compiler/plan/rest/lattice.c compiler/plan/rest/lattice.h \
    compiler/plan/rest/origin.c \
    compiler/plan/rest/rule.c
