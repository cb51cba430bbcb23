AC_INIT([Tacit], [0.1.0], [], [tacit])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_OPENMP
AC_PROG_LEX([noyywrap])
AC_PROG_YACC
AM_PROG_AR
AC_PROG_RANLIB
AC_CHECK_TOOL([OBJCOPY], [objcopy])

AC_ARG_VAR([LLVM_CONFIG], [the llvm-config of the LLVM to use, version 15 or later])
AC_PATH_PROGS([LLVM_CONFIG], [llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-18 llvm-config-17 llvm-config-16 llvm-config-15 llvm-config])
AS_IF([test -z "$LLVM_CONFIG"], [AC_MSG_ERROR([LLVM was not found; install llvm-19-dev or set LLVM_CONFIG])])
AS_VERSION_COMPARE([`$LLVM_CONFIG --version`], [15], [AC_MSG_ERROR([LLVM 15 or later is needed])])
AC_SUBST([LLVM_CFLAGS], ["-isystem `$LLVM_CONFIG --includedir`"])
dnl By path: with LLVM's folder on the search path, its libgomp.so would replace the compiler's OpenMP.
AC_SUBST([LLVM_LIBS], ["`$LLVM_CONFIG --libfiles`"])

PKG_CHECK_MODULES([DEPENDENCIES], [openblas fftw3 sleef libzip zlib jansson nettle libxxhash])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([cmocka was not found, so `make check` will not build])])
AC_SEARCH_LIBS([LAPACKE_dpotrf], [lapacke openblas], [], [AC_MSG_ERROR([LAPACKE was not found])])
AC_SEARCH_LIBS([camd_order], [camd], [], [AC_MSG_ERROR([CAMD was not found; install SuiteSparse])])
dnl A search for the maths library would stop at the few functions that a sanitizer supplies.
LIBS="$LIBS -lm"
dnl Where GNU libiconv is installed, its header hides that of the C library.
AC_SEARCH_LIBS([libiconv_open], [iconv])

dnl TACIT_ON_DEMAND(VARIABLE, package, function, [library]): one that is not linked, but loaded by its soname.
dnl Where pkg-config does not know it, as with conda-forge's HDF5, it is sought on the compiler's own paths.
AC_CHECK_TOOL([OBJDUMP], [objdump])
AC_DEFUN([TACIT_ON_DEMAND], [
    PKG_CHECK_MODULES([$1], [$2], [], [$1_LIBS=-l$2])
    linked=$LIBS LIBS=$$1_LIBS soname=
    AC_LINK_IFELSE([AC_LANG_CALL([], [$3])],
                   [soname=`$OBJDUMP -p conftest$EXEEXT | sed -n 's/^ *NEEDED *\(lib[]m4_default([$4], [$2]).*\)/\1/p' | sed 1q`])
    LIBS=$linked
    AS_IF([test -z "$soname"], [AC_MSG_ERROR([$2 is needed as a shared library])])
    AC_DEFINE_UNQUOTED([$1_LIBRARY], ["$soname"], [The soname of $2.])])
TACIT_ON_DEMAND([MATIO], [matio], [Mat_Open])
TACIT_ON_DEMAND([HDF5], [hdf5], [H5open])
TACIT_ON_DEMAND([PLPLOT], [plplot], [c_plinit])
TACIT_ON_DEMAND([PANGO], [pangocairo], [pango_cairo_create_layout])
AC_ARG_WITH([mpi], [AS_HELP_STRING([--without-mpi], [leave out Open MPI, even if it is installed])])
AS_IF([test -z "$with_mpi"], [PKG_CHECK_EXISTS([ompi-c], [with_mpi=yes])])
AS_IF([test "$with_mpi" = yes], [TACIT_ON_DEMAND([MPI], [ompi-c], [MPI_Init], [mpi])])
AC_SEARCH_LIBS([dlopen], [dl])

dnl The system's Python comes first, since the distribution's numpy and pytest are installed for it.
AC_ARG_VAR([PYTHON], [a Python 3 with numpy, scipy and pytest, for the tests])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
