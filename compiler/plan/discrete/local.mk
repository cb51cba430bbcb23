libtacit_a_SOURCES += \
    compiler/plan/discrete/search.c compiler/plan/discrete/search.h \
    compiler/plan/discrete/regroup.c compiler/plan/discrete/regroup.h compiler/plan/discrete/responsibility.c \
    compiler/plan/discrete/closed.c compiler/plan/discrete/closed.h \
    compiler/plan/discrete/enumerate.c \
    compiler/plan/discrete/gaps.c \
    compiler/plan/discrete/summed.c compiler/plan/discrete/summed.h \
    compiler/plan/discrete/mstep.c compiler/plan/discrete/mstep.h \
    compiler/plan/discrete/statistics.c compiler/plan/discrete/statistics.h \
    compiler/plan/discrete/local.c compiler/plan/discrete/local.h \
    compiler/plan/discrete/order.c

libtacit_a_SOURCES += \
    compiler/plan/discrete/assign.c \
    compiler/plan/discrete/chain.c compiler/plan/discrete/chain.h compiler/plan/discrete/chain_record.c \
    compiler/plan/discrete/forward.c compiler/plan/discrete/forward.h \
    compiler/plan/discrete/seed.c compiler/plan/discrete/seed.h \
    compiler/plan/discrete/spheres.c compiler/plan/discrete/spheres.h \
    compiler/plan/discrete/steer.c compiler/plan/discrete/steer.h
