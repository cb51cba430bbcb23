libtacit_a_SOURCES += \
    compiler/plan/groups/driver.c \
    compiler/plan/groups/groups.h \
    compiler/plan/groups/integral.c compiler/plan/groups/integral.h \
    compiler/plan/groups/ladder.c compiler/plan/groups/ladder.h \
    compiler/plan/groups/nodes.c compiler/plan/groups/nodes.h \
    compiler/plan/groups/placement.c compiler/plan/groups/placement.h \
    compiler/plan/groups/posterior.c \
    compiler/plan/groups/rule.c \
    compiler/plan/groups/table.c
