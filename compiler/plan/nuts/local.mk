libtacit_a_SOURCES += \
    compiler/plan/nuts/coordinates.c \
    compiler/plan/nuts/doubt.c \
    compiler/plan/nuts/driver.c \
    compiler/plan/nuts/nuts.h \
    compiler/plan/nuts/relabel.c \
    compiler/plan/nuts/rule.c
