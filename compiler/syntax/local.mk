libtacit_a_SOURCES += compiler/syntax/message.c compiler/syntax/message.h
