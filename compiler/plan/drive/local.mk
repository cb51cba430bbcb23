libtacit_a_SOURCES += \
    compiler/plan/drive/condense.c compiler/plan/drive/condense.h \
    compiler/plan/drive/objective.c compiler/plan/drive/objective.h
