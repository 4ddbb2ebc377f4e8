#include "schema/language/grammar.h"

#include "schema/language/keywords.h"

enum { MAX_QUOTED_TOKEN = 100 };

static struct str describe_token(struct grammar *g)
{
    static const char *const kinds[] = { [TOKEN_NAME] = "Name ",
                                         [TOKEN_INT] = "Int ",
                                         [TOKEN_FLOAT] = "Float ",
                                         [TOKEN_STRING] = "String ",
                                         [TOKEN_BLOCK_STRING] = "BlockString " };
    struct token token = g->lexer.token;
    if (token.kind == TOKEN_END)
        return STR("<EOF>");
    struct str text = token.text;
    if (text.len > MAX_QUOTED_TOKEN)
        for (text.len = MAX_QUOTED_TOKEN; ((uint8_t)text.ptr[text.len] & 0xc0) == 0x80;)
            text.len--;
    return arena_format(g->arena, "%s\"%.*s%s\"", token.kind < COUNT_OF(kinds) ? kinds[token.kind] : "",
                        STR_ARG(text), text.len < token.text.len ? "..." : "");
}

void grammar_unexpected(struct grammar *g, const char *expected)
{
    struct str found = describe_token(g);
    if (expected)
        lexer_fail(&g->lexer, g->lexer.token.offset, "Expected %s, found %.*s.", expected, STR_ARG(found));
    else
        lexer_fail(&g->lexer, g->lexer.token.offset, "Unexpected %.*s.", STR_ARG(found));
}

void grammar_missing(struct grammar *g, enum token_kind punctuator)
{
    const char quoted[] = { '"', (char)punctuator, '"', '\0' };
    grammar_unexpected(g, quoted);
}

void grammar_expect_on(struct grammar *g)
{
    if (!grammar_accept_keyword(g, STR("on")))
        grammar_unexpected(g, "\"on\"");
}

/* OperationType : one of query mutation subscription */
bool grammar_accept_operation_kind(struct grammar *g, enum operation_kind *kind)
{
    for (enum operation_kind each = 0; each < OPERATION_KIND_COUNT; each++) {
        if (grammar_accept_keyword(g, keyword_of_operation(each))) {
            *kind = each;
            return true;
        }
    }
    return false;
}

/* Description : StringValue */
struct str grammar_description(struct grammar *g)
{
    struct str text = g->lexer.token.text;
    return grammar_accept(g, TOKEN_STRING) || grammar_accept(g, TOKEN_BLOCK_STRING) ? text
                                                                                    : (struct str){ 0 };
}

/* Type : Name !? | [ Type ] !? */
struct ast_type grammar_type(struct grammar *g)
{
    struct ast_type type = { .offset = g->lexer.token.offset };
    while (grammar_at(g, TOKEN_OPEN_BRACKET)) {
        if (type.list_depth == AST_MAX_LIST_DEPTH)
            lexer_exceed(&g->lexer, "levels of lists in one type", AST_MAX_LIST_DEPTH);
        type.list_depth += grammar_accept(g, TOKEN_OPEN_BRACKET);
    }
    type.name = grammar_name(g);
    for (uint32_t level = type.list_depth;; level--) {
        type.non_null |= (uint32_t)grammar_accept(g, TOKEN_BANG) << level;
        if (level == 0)
            return type;
        grammar_expect(g, TOKEN_CLOSE_BRACKET);
    }
}

static struct ast_value *parse_value(struct grammar *g, enum constness constness);

/* Argument : Name : Value */
static struct ast_argument parse_argument(struct grammar *g, enum constness constness)
{
    struct ast_name name = grammar_name(g);
    grammar_expect(g, TOKEN_COLON);
    return (struct ast_argument){ name, parse_value(g, constness) };
}

/* ListValue : [ Value* ]    ObjectValue : { ObjectField* } */
static void parse_collection(struct grammar *g, struct ast_value *value, enum constness constness)
{
    grammar_descend(g);
    if (grammar_accept(g, TOKEN_OPEN_BRACKET)) {
        value->kind = AST_LIST;
        while (grammar_more(g, TOKEN_CLOSE_BRACKET))
            VEC_PUSH(g->arena, value->items, parse_value(g, constness));
    } else if (grammar_accept(g, TOKEN_OPEN_BRACE)) {
        value->kind = AST_OBJECT;
        while (grammar_more(g, TOKEN_CLOSE_BRACE))
            VEC_PUSH(g->arena, value->fields, parse_argument(g, constness));
    }
    g->depth--;
}

/* Variable : $ Name */
static void parse_variable_use(struct grammar *g, struct ast_value *value, enum constness constness)
{
    lexer_advance(&g->lexer);
    value->kind = AST_VARIABLE;
    if (constness == VARIABLES_ALLOWED)
        value->text = grammar_name(g).text;
    else if (grammar_at(g, TOKEN_NAME))
        lexer_fail(&g->lexer, value->offset, "Unexpected variable \"$%.*s\" in constant value.",
                   STR_ARG(g->lexer.token.text));
    else
        lexer_fail(&g->lexer, value->offset, "Unexpected \"$\".");
}

static enum ast_value_kind kind_of_word(struct str word)
{
    if (str_equal(word, STR("true")) || str_equal(word, STR("false")))
        return AST_BOOLEAN;
    return str_equal(word, STR("null")) ? AST_NULL : AST_ENUM;
}

static struct ast_value *parse_value(struct grammar *g, enum constness constness)
{
    const struct token token = g->lexer.token;
    struct ast_value *value = ARENA_NEW(g->arena, struct ast_value);
    value->offset = token.offset;
    value->text = token.text;
    switch (token.kind) {
    case TOKEN_OPEN_BRACKET:
    case TOKEN_OPEN_BRACE:
        parse_collection(g, value, constness);
        return value;
    case TOKEN_DOLLAR:
        parse_variable_use(g, value, constness);
        return value;
    case TOKEN_INT:
        value->kind = AST_INT;
        break;
    case TOKEN_FLOAT:
        value->kind = AST_FLOAT;
        break;
    case TOKEN_STRING:
    case TOKEN_BLOCK_STRING:
        value->kind = AST_STRING;
        value->is_block_string = token.kind == TOKEN_BLOCK_STRING;
        break;
    case TOKEN_NAME:
        value->kind = kind_of_word(token.text);
        break;
    default:
        grammar_unexpected(g, NULL);
    }
    lexer_advance(&g->lexer);
    return value;
}

/* DefaultValue : = Value[Const] */
struct ast_value *grammar_default_value(struct grammar *g)
{
    return grammar_accept(g, TOKEN_EQUALS) ? parse_value(g, CONSTANTS_ONLY) : NULL;
}

/* Arguments : ( Argument+ ) */
ast_arguments grammar_arguments(struct grammar *g, enum constness constness)
{
    ast_arguments arguments = { 0 };
    if (grammar_accept(g, TOKEN_OPEN_PAREN)) {
        VEC_RESERVE(g->arena, arguments, 1);
        do
            VEC_PUSH(g->arena, arguments, parse_argument(g, constness));
        while (grammar_more(g, TOKEN_CLOSE_PAREN));
    }
    return arguments;
}

/* Directive : @ Name Arguments? */
ast_directives grammar_directives(struct grammar *g, enum constness constness)
{
    ast_directives directives = { 0 };
    if (grammar_at(g, TOKEN_AT))
        VEC_RESERVE(g->arena, directives, 1);
    while (grammar_at(g, TOKEN_AT)) {
        struct ast_directive *directive = ARENA_NEW(g->arena, struct ast_directive);
        directive->offset = g->lexer.token.offset;
        lexer_advance(&g->lexer);
        directive->name = grammar_name(g);
        directive->arguments = grammar_arguments(g, constness);
        VEC_PUSH(g->arena, directives, directive);
    }
    return directives;
}
