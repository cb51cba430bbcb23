if exists('b:did_ftplugin')
  finish
endif
let b:did_ftplugin = 1

setlocal comments=:##,:# commentstring=#\ %s expandtab shiftwidth=4 softtabstop=4
let b:undo_ftplugin = 'setlocal comments< commentstring< expandtab< shiftwidth< softtabstop< makeprg< errorformat<'

" :make puts the model's errors in the quickfix list.
let &l:makeprg = shellescape(get(g:, 'tacit_program', 'tacit')) . ' check -- %:S'
setlocal errorformat=%f:%l:%c:\ %t%*[a-z]:\ %m,%-G%.%#

if has('nvim-0.7') && executable(get(g:, 'tacit_program', 'tacit'))
  lua require("tacit").attach()
endif
