if exists('b:current_syntax')
  finish
endif
let b:current_syntax = 'tacit'

syntax keyword tacitKeyword if then else and or not for in where
syntax match tacitNumber /\v(<\d+\.?\d*|\.\d+)([eE][-+]?\d+)?/
syntax match tacitOperator /\v[-+*/%^<>=~]|!\=/
syntax match tacitCall /\v<\K\k*\ze\(/
syntax match tacitType /\v(:\s+)@8<=(real|positive|probability|interval|count|binary|simplex|ordered|covariance|correlation)>/
syntax match tacitKeyword /\v(^\s*infer\s.*)@200<=<by>/
" These words are keywords only at the start of a statement.
syntax match tacitStatement /\v(^\s*)@80<=(import|dim|const|option|data|param|latent|guide|let|output)\ze\s+(\k|")/
syntax match tacitStatement /\v(^\s*)@80<=(observe|factor|contrast|infer|fn|kernel|net|dist)\ze\s+\k/
syntax match tacitKeyword /\v((^|\{)\s*)@80<=return>/
syntax match tacitString /"[^"]*"\?/
syntax match tacitComment /#.*/ contains=@Spell
syntax match tacitDocumentation /##.*/ contains=@Spell

highlight default link tacitKeyword Keyword
highlight default link tacitStatement Statement
highlight default link tacitType Type
highlight default link tacitCall Function
highlight default link tacitNumber Number
highlight default link tacitOperator Operator
highlight default link tacitString String
highlight default link tacitComment Comment
highlight default link tacitDocumentation SpecialComment
