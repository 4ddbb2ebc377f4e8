/* The rules of type system definitions; private to the parser. */
#ifndef SCHEMA_LANGUAGE_SDL_GRAMMAR_H
#define SCHEMA_LANGUAGE_SDL_GRAMMAR_H

#include "schema/language/grammar.h"

/* Parses the definition or extension that starts at `offset`, and whose description has been read. */
struct ast_definition *sdl_grammar_definition(struct grammar *g, uint32_t offset, struct str description);

#endif
