libtacit_a_SOURCES += \
    compiler/plan/discrete/enumerate.c \
    compiler/plan/discrete/local.c compiler/plan/discrete/local.h \
    compiler/plan/discrete/order.c
