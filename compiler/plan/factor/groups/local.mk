libtacit_a_SOURCES += \
    compiler/plan/factor/groups/driver.c \
    compiler/plan/factor/groups/groups.h \
    compiler/plan/factor/groups/integral.c compiler/plan/factor/groups/integral.h \
    compiler/plan/factor/groups/nodes.c compiler/plan/factor/groups/nodes.h \
    compiler/plan/factor/groups/placement.c compiler/plan/factor/groups/placement.h \
    compiler/plan/factor/groups/posterior.c \
    compiler/plan/factor/groups/rule.c \
    compiler/plan/factor/groups/table.c
