" Vim sources this file inside an autocommand group of its own.
autocmd BufNewFile,BufRead *.tacit setlocal filetype=tacit  " vint: -ProhibitAutocmdWithNoGroup
