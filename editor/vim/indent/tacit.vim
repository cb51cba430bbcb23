if exists('b:did_indent')
  finish
endif
let b:did_indent = 1

setlocal indentexpr=TacitIndent() indentkeys=0},0),0],0=then,0=else,0=where,o,O,!^F
let b:undo_indent = 'setlocal indentexpr< indentkeys<'

function! s:InText() abort
  return substitute(strpart(getline('.'), 0, col('.') - 1), '"[^"]*"', '', 'g') =~# '["#]'
endfunction

" The layout of `tacit fmt`.
function! TacitIndent() abort
  call cursor(v:lnum, 1)
  let text = getline(v:lnum)
  let top = search('^\k', 'bnW')  " where the outermost statement starts
  let opener = searchpair('[[({]', '', '[])}]', 'bnW', 's:InText()', top)
  let base = opener ? indent(opener) + shiftwidth() : 0
  if text =~# '^\s*[])}]'
    return max([base - shiftwidth(), 0])
  endif
  let before = substitute(getline(prevnonblank(v:lnum - 1)), '\v^(%([^"#]|"[^"]*")*)#.*', '\1', '')
  let in_brackets = searchpair('[[(]', '', '[])]', 'bnW', 's:InText()', top)
  let continues = before =~# '\v([-+*/%^<>=~,]|<%(then|else|and|or|not))\s*$' || text =~# '\v^\s*(then|else|where)>'
  return base + (continues && !in_brackets ? shiftwidth() : 0)
endfunction
