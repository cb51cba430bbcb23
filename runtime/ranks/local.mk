libtacit_a_SOURCES += \
    runtime/ranks/launch.c runtime/ranks/launch.h \
    runtime/ranks/pages.c runtime/ranks/pages.h \
    runtime/ranks/parcel.c runtime/ranks/parcel.h \
    runtime/ranks/plate.h \
    runtime/ranks/ranks.c runtime/ranks/ranks.h \
    runtime/ranks/transport.c runtime/ranks/transport.h
