TESTS += tests/run-cli
AM_TESTS_ENVIRONMENT = export TACIT='$(abs_builddir)/tacit$(EXEEXT)' PYTHON='$(PYTHON)';
