jit_sources = \
    compiler/jit/access.c \
    compiler/jit/arithmetic.c \
    compiler/jit/cache.c compiler/jit/cache.h \
    compiler/jit/emit.c compiler/jit/emit.h \
    compiler/jit/inline.c \
    compiler/jit/jit.c compiler/jit/jit.h \
    compiler/jit/loops.c compiler/jit/loops.h \
    compiler/jit/writer.c
libtacit_a_SOURCES += $(jit_sources)

# Cached code is keyed by a checksum of the sources that generate it.
BUILT_SOURCES += compiler/jit/stamp.h
CLEANFILES += compiler/jit/stamp.h
generator_sources = $(jit_sources) compiler/ir/ir.h \
    compiler/ir/operations.h
compiler/jit/stamp.h: $(generator_sources)
	$(AM_V_GEN)$(MKDIR_P) compiler/jit && \
	echo "#define GENERATOR_STAMP \"$(VERSION) `cd $(srcdir) && cat $(generator_sources) | cksum`\"" > $@

check_PROGRAMS += tests/unit/jit
TESTS += tests/unit/jit_avx2
