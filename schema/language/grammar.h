/* The rules that executable and type system definitions share; private to the parser.
 *
 * No rule reports failure. After an error the lexer gives only TOKEN_END, so every rule ends at once, and
 * the caller throws the tree away. */
#ifndef SCHEMA_LANGUAGE_GRAMMAR_H
#define SCHEMA_LANGUAGE_GRAMMAR_H

#include "schema/language/ast.h"
#include "schema/language/lexer.h"

struct grammar {
    struct lexer lexer;
    struct arena *arena;
    uint32_t depth, max_depth;
};

enum constness { VARIABLES_ALLOWED, CONSTANTS_ONLY };

/* `expected` may be NULL. */
void grammar_unexpected(struct grammar *g, const char *expected) __attribute__((cold));
void grammar_missing(struct grammar *g, enum token_kind punctuator) __attribute__((cold));

static inline bool grammar_at(const struct grammar *g, enum token_kind kind)
{
    return g->lexer.token.kind == kind;
}

static inline bool grammar_at_keyword(const struct grammar *g, struct str keyword)
{
    return grammar_at(g, TOKEN_NAME) && str_equal(g->lexer.token.text, keyword);
}

static inline bool grammar_accept(struct grammar *g, enum token_kind kind)
{
    if (!grammar_at(g, kind))
        return false;
    lexer_advance(&g->lexer);
    return true;
}

static inline bool grammar_accept_keyword(struct grammar *g, struct str keyword)
{
    return grammar_at_keyword(g, keyword) && grammar_accept(g, TOKEN_NAME);
}

static inline void grammar_expect(struct grammar *g, enum token_kind punctuator)
{
    if (!grammar_accept(g, punctuator))
        grammar_missing(g, punctuator);
}

/* Whether a list goes on. If not, its closing token is taken. */
static inline bool grammar_more(struct grammar *g, enum token_kind closing)
{
    return !grammar_accept(g, closing) && !g->lexer.failed;
}

static inline struct ast_name grammar_name(struct grammar *g)
{
    struct ast_name name = { g->lexer.token.text, g->lexer.token.offset };
    if (!grammar_accept(g, TOKEN_NAME))
        grammar_unexpected(g, "Name");
    return name;
}

/* The caller lowers `depth` again. */
static inline void grammar_descend(struct grammar *g)
{
    if (g->depth++ == g->max_depth)
        lexer_exceed(&g->lexer, "levels of nesting", g->max_depth);
}

void grammar_expect_on(struct grammar *g);
/* False, with nothing taken, if the token is not "query", "mutation" or "subscription". */
bool grammar_accept_operation_kind(struct grammar *g, enum operation_kind *kind);
struct ast_type grammar_type(struct grammar *g);

/* These may be absent from the source. */
struct str grammar_description(struct grammar *g);
struct ast_value *grammar_default_value(struct grammar *g);
ast_arguments grammar_arguments(struct grammar *g, enum constness constness);
ast_directives grammar_directives(struct grammar *g, enum constness constness);

#endif
