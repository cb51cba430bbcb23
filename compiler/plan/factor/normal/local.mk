libtacit_a_SOURCES += \
    compiler/plan/factor/normal/cubature.c \
    compiler/plan/factor/normal/expand.c \
    compiler/plan/factor/normal/family.h \
    compiler/plan/factor/normal/rule.c \
    compiler/plan/factor/normal/shear.c compiler/plan/factor/normal/shear.h \
    compiler/plan/factor/normal/tilt.c \
    compiler/plan/factor/normal/update.c compiler/plan/factor/normal/update.h
