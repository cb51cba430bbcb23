libtacit_a_SOURCES += \
    runtime/support/array.h \
    runtime/support/context.c runtime/support/context.h \
    runtime/support/deadline.c runtime/support/deadline.h \
    runtime/support/digest.h \
    runtime/support/library.c runtime/support/library.h \
    runtime/support/memory.c runtime/support/memory.h \
    runtime/support/random.c runtime/support/random.h \
    runtime/support/sort.c runtime/support/sort.h \
    runtime/support/table.c runtime/support/table.h \
    runtime/support/team.c runtime/support/team.h \
    runtime/support/text.c runtime/support/text.h \
    runtime/support/variate.c runtime/support/variate.h
check_PROGRAMS += tests/unit/random
check_PROGRAMS += tests/unit/memory
check_PROGRAMS += tests/unit/team
