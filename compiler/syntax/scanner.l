/* Text to tokens. Which line ends and keywords count is decided afterwards, in parse.c. */
%top{
#include "compiler/syntax/grammar.h"
}
%{
#define YY_DECL static int scan_token(yyscan_t yyscanner)
#define YY_USER_ACTION yyextra->offset += yyleng;
#define YY_FATAL_ERROR(text) context_fail(yyget_extra(yyscanner)->context, STATUS_BUG, NOWHERE, "%s", text)
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
%}

%option reentrant prefix="tacit_scan_" extra-type="Parser *" 8bit never-interactive nodefault
%option noyywrap noinput nounput noyyalloc noyyrealloc noyyfree

TAIL    [\x80-\xBF]
/* Latin-1's signs, punctuation, arrows and mathematical operators are pasted from papers, and are not letters. */
SIGN    \xC2[\x80-\xA9\xAB-\xB4\xB6-\xB9\xBB-\xBF]|\xC3[\x97\xB7]|\xE2[\x80\x86-\xAF]{TAIL}|\xE3\x80[\x80-\x83]
LATIN   \xC2[\xAA\xB5\xBA]|\xC3[\x80-\x96\x98-\xB6\xB8-\xBF]
WIDE    [\xC4-\xDF]{TAIL}|[\xE0\xE1\xE4-\xEE]{TAIL}{2}|\xE2[\x81-\x85\xB0-\xBF]{TAIL}|\xE3[\x81-\xBF]{TAIL}|\xF0{TAIL}{3}
LETTER  [A-Za-z_]|{LATIN}|{WIDE}

%%

[ \t\r]+|\xEF\xBB\xBF|\xC2\xA0  ;
\n          return NEWLINE;
#[^\r\n]*   {
    Location place = {yyextra->module->source, yyextra->offset - yyleng, yyextra->offset};
    PUSH(yyextra->context, yyextra->module->comments, place);
}

([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?  return NUMBER;
\"[^"\n]*\"  return STRING;

if          return IF;
then        return THEN;
else        return ELSE;
and         return AND;
or          return OR;
not         return NOT;
for         return FOR;
in          return IN;
where       return WHERE;
{LETTER}({LETTER}|[0-9])*  return NAME;

"<="        return LESS_EQUAL;
">="        return GREATER_EQUAL;
"=="        return EQUAL;
"!="        return UNEQUAL;
">>"        return COMPOSE;
[-+*/%^<>=~:,()\[\]{}]  return yytext[0];

"**"|"&&"|"||"|\"[^"\r\n]*|{SIGN}|[\xC2-\xF4]{TAIL}+|.  return STRAY;

%%

/* The scanner's memory belongs to the context, so that a failure leaks nothing. */
void *yyalloc(yy_size_t size, yyscan_t scanner) {
    return context_alloc(yyget_extra(scanner)->context, (long)size, 1);
}

/* Only buffers that are read from a file, or stacked, ever grow. */
void *yyrealloc(void *memory, yy_size_t size, yyscan_t yyscanner) {
    (void)memory, (void)size;
    YY_FATAL_ERROR("the scanner's buffer grew");
}

void yyfree(void *memory, yyscan_t scanner) { (void)memory, (void)scanner; }

void scan_source(Parser *parser) {
    const Source *source = parser->module->source;
    yyscan_t scanner;
    yylex_init_extra(parser, &scanner);
    yy_scan_bytes(source->text, (int)source->length, scanner);
    for (int kind; (kind = scan_token(scanner));) {
        Location place = {source, parser->offset - yyget_leng(scanner), parser->offset};
        PUSH(parser->context, parser->tokens, (Token){kind, place});
    }
    Location end = {source, parser->offset, parser->offset};
    PUSH(parser->context, parser->tokens, (Token){NEWLINE, end});
    PUSH(parser->context, parser->tokens, (Token){END, end});
}
