libtacit_a_SOURCES += \
	runtime/figure/calendar.c runtime/figure/calendar.h \
    runtime/figure/canvas.c runtime/figure/canvas.h \
	runtime/figure/catalog.c runtime/figure/catalog.h \
	runtime/figure/chart.c runtime/figure/chart.h \
	runtime/figure/columns.c \
	runtime/figure/derive.c runtime/figure/derive.h \
	runtime/figure/figure.c runtime/figure/figure.h \
	runtime/figure/grids.c \
	runtime/figure/layer.c runtime/figure/layer.h \
	runtime/figure/marks.c \
	runtime/figure/render.c \
	runtime/figure/series.c \
	runtime/figure/sketch.c runtime/figure/sketch.h \
    runtime/figure/thin.c runtime/figure/thin.h
