# What `make install` adds to the program: the library for clients, the manual and shell completion.

# The installed library is one object, in which only the functions of tacit.h are global.
clientlibdir = $(libdir)
clientlib_DATA = client/libtacit.a
CLEANFILES += client/libtacit.a client/tacit.o client/names
client/libtacit.a: libtacit.a include/tacit.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && rm -f $@ && \
	sed -n 's/^[A-Za-z].*[ *]\(tacit_[a-z_]*\)(.*/\1/p' $(srcdir)/include/tacit.h >client/names && \
	$(CC) -r -nostdlib -o client/tacit.o -Wl,--whole-archive libtacit.a -Wl,--no-whole-archive && \
	$(OBJCOPY) --keep-global-symbols=client/names client/tacit.o && $(AR) crs $@ client/tacit.o

man1_MANS = tacit.1
CLEANFILES += tacit.1
tacit.1: tacit$(EXEEXT) scripts/write-manual
	$(AM_V_GEN)$(SHELL) $(srcdir)/scripts/write-manual ./tacit$(EXEEXT) $(VERSION) >$@.tmp && mv $@.tmp $@

bashcompletiondir = $(datadir)/bash-completion/completions
bashcompletion_DATA = scripts/completion/tacit.bash
zshcompletiondir = $(datadir)/zsh/site-functions
zshcompletion_DATA = scripts/completion/_tacit

# tacit.pc is written as it is installed, since `make install prefix=DIR` may move the folders that it names.
pkgconfigdir = $(libdir)/pkgconfig
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(pkgconfigdir)'
	printf '%s\n' 'includedir=$(includedir)' 'libdir=$(libdir)' '' 'Name: Tacit' \
	    'Description: A compiler for latent-variable models' 'Version: $(VERSION)' 'Cflags: -I$${includedir}' \
	    'Libs: -L$${libdir} -ltacit $(OPENMP_CFLAGS) $(LDFLAGS) $(LLVM_LIBS) $(DEPENDENCIES_LIBS) $(LIBS)' \
	    >'$(DESTDIR)$(pkgconfigdir)/tacit.pc'
	chmod 644 '$(DESTDIR)$(pkgconfigdir)/tacit.pc'
uninstall-local:
	rm -f '$(DESTDIR)$(pkgconfigdir)/tacit.pc'
