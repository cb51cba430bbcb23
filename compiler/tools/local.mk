libtacit_a_SOURCES += \
    compiler/tools/format.c compiler/tools/format.h compiler/tools/lsp.c compiler/tools/lsp.h \
    compiler/tools/lsp_answer.c compiler/tools/lsp_answer.h compiler/tools/manual.c compiler/tools/manual.h \
    compiler/tools/tex.c compiler/tools/tex.h compiler/tools/tex_expr.c compiler/tools/tex_expr.h \
    compiler/tools/tex_notation.c compiler/tools/tex_notation.h
compiler/tools/format.$(OBJEXT): compiler/syntax/grammar.h
