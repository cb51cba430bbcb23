libtacit_a_SOURCES += \
    compiler/plan/drive/condense.c compiler/plan/drive/condense.h \
    compiler/plan/drive/objective.c compiler/plan/drive/objective.h
libtacit_a_SOURCES += \
    compiler/plan/drive/stages.c compiler/plan/drive/stages.h \
    compiler/plan/drive/sweep.c compiler/plan/drive/sweep.h
