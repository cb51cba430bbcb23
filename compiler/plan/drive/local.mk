libtacit_a_SOURCES += \
    compiler/plan/drive/objective.c compiler/plan/drive/objective.h
