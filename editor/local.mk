nobase_dist_pkgdata_DATA = editor/emacs/tacit-mode.el editor/vim/ftdetect/tacit.vim editor/vim/ftplugin/tacit.vim \
    editor/vim/indent/tacit.vim editor/vim/lua/tacit.lua editor/vim/syntax/tacit.vim
