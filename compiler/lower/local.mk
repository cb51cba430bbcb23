libtacit_a_SOURCES += \
    compiler/lower/call.c compiler/lower/call.h \
    compiler/lower/fuse.c compiler/lower/group.c compiler/lower/jam.c compiler/lower/kernel.c \
    compiler/lower/memory.c \
    compiler/lower/program.c compiler/lower/program.h compiler/lower/run.c compiler/lower/run.h \
    compiler/lower/split.c compiler/lower/split.h \
    compiler/lower/precision.c compiler/lower/recompute.c compiler/lower/schedule.h

check_PROGRAMS += tests/unit/lower_random
check_PROGRAMS += tests/unit/lower
check_PROGRAMS += tests/unit/operations
check_PROGRAMS += tests/unit/scan
check_PROGRAMS += tests/unit/single
