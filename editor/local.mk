nobase_dist_pkgdata_DATA = editor/emacs/tacit-mode.el editor/vim/ftdetect/tacit.vim editor/vim/ftplugin/tacit.vim \
    editor/vim/indent/tacit.vim editor/vim/lua/tacit.lua editor/vim/syntax/tacit.vim
EXTRA_DIST += editor/vscode/.npmrc editor/vscode/README.md editor/vscode/biome.json \
    editor/vscode/language-configuration.json editor/vscode/package-lock.json editor/vscode/package.json \
    editor/vscode/src editor/vscode/syntaxes editor/vscode/test editor/vscode/tsconfig.json
