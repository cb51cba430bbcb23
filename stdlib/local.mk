LIBRARY_FILES = $(srcdir)/stdlib/maths.tacit $(srcdir)/stdlib/kernels.tacit $(srcdir)/stdlib/distributions.tacit \
    $(srcdir)/stdlib/nets.tacit
libtacit_a_SOURCES += stdlib/library.h
nodist_libtacit_a_SOURCES += stdlib/library.c
CLEANFILES += stdlib/library.c

stdlib/library.c: $(srcdir)/stdlib/embed.sh $(LIBRARY_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/stdlib/embed.sh stdlib/library.h library $(LIBRARY_FILES) >$@.tmp && mv $@.tmp $@
