libtacit_a_SOURCES += \
    runtime/cluster/distance.h runtime/cluster/distance_template.h \
    runtime/cluster/distance_avx2.c runtime/cluster/distance_avx512.c runtime/cluster/distance_portable.c \
    runtime/cluster/kmeans.c runtime/cluster/kmeans.h \
    runtime/cluster/lloyd.c runtime/cluster/lloyd.h \
    runtime/cluster/membership.c runtime/cluster/membership.h \
    runtime/cluster/points.c runtime/cluster/points.h \
    runtime/cluster/strays.c runtime/cluster/strays.h \
    runtime/cluster/tokens.c runtime/cluster/tokens.h \
    runtime/cluster/topographic.c runtime/cluster/topographic.h

check_PROGRAMS += tests/unit/distance
