" Vim sources this file inside an autocommand group of its own.
" vint: -ProhibitAutocmdWithNoGroup
autocmd BufNewFile,BufRead *.tacit setlocal filetype=tacit
