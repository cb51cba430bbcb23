libtacit_a_SOURCES += \
	runtime/io/fit_json.c \
	runtime/io/fit_json.h \
	runtime/io/fit_load.c \
	runtime/io/fit_record.c \
	runtime/io/fit_record.h \
	runtime/io/fit_save.c \
	runtime/io/fit_save.h \
	runtime/report/contents.c \
	runtime/report/contents.h \
	runtime/report/digits.c runtime/report/digits.h \
    runtime/report/gallery.c \
	runtime/report/gallery.h \
	runtime/report/page.c \
	runtime/report/page.h \
	runtime/report/ridge.c \
	runtime/report/ridge.h \
	runtime/report/summary.c \
	runtime/report/summary.h \
	runtime/report/tidy.c \
	runtime/report/tidy.h
check_PROGRAMS += tests/unit/digits
