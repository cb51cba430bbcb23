libtacit_a_SOURCES += \
    compiler/plan/start/centre.c compiler/plan/start/centre.h \
    compiler/plan/start/components.c compiler/plan/start/components.h \
    compiler/plan/start/coordinates.c compiler/plan/start/coordinates.h \
    compiler/plan/start/design.c compiler/plan/start/design.h \
    compiler/plan/start/ends.c \
    compiler/plan/start/latents.c compiler/plan/start/latents.h \
    compiler/plan/start/level.c \
    compiler/plan/start/link.c compiler/plan/start/link.h \
    compiler/plan/start/loadings.c \
    compiler/plan/start/locate.c \
    compiler/plan/start/long_form.c compiler/plan/start/long_form.h \
    compiler/plan/start/mixing.c compiler/plan/start/mixing.h \
    compiler/plan/start/parts.c \
    compiler/plan/start/periods.c \
    compiler/plan/start/placement.c compiler/plan/start/placement.h \
    compiler/plan/start/positive.c compiler/plan/start/positive.h \
    compiler/plan/start/reading.c compiler/plan/start/reading.h \
    compiler/plan/start/scale.c \
    compiler/plan/start/seed.c compiler/plan/start/seed.h \
    compiler/plan/start/steps.c \
    compiler/plan/start/transform.c compiler/plan/start/transform.h \
    compiler/plan/start/weights.c \
    compiler/plan/start/wild.c compiler/plan/start/wild.h
