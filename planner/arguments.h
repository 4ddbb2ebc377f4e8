/* Arguments and directives as subgraphs get them.
 *
 * Integers, booleans, enum values and numbers for custom scalars are written in place, unless they have been
 * lifted. Everything else travels in a variable of exactly the argument's type, because some servers misread
 * escapes, empty objects and variables within literals. Only a literal that JSON may change stays whole. An
 * argument whose variable is absent is left out. Equal values get the same variable, so equal calls have
 * equal text.
 *
 * The texts are the content of a JSON string, in which each `$` starts a variable and each comma an argument.
 */
#ifndef PLANNER_ARGUMENTS_H
#define PLANNER_ARGUMENTS_H

#include "planner/graph.h"

/* No variable made here starts with this, or with REPRESENTATIONS_VARIABLE. */
#define CONTEXT_VARIABLE "context"

struct subgraph_variable {
    struct str name;
    struct str type;
    struct str template; /* see `coerce_literal` */
    struct str origin;   /* the client's variable that it is, as `origin_type`; or empty */
    struct type_ref origin_type;
    uint32_t namesakes;
    uint32_t mark;
};

/* Sets `text` to "a:1,b:$b". Returns the argument that is wrongly null, or NULL if all is well. */
const struct schema_input *arguments_print(struct planner *planner, const schema_inputs *definitions,
                                           const ast_arguments *given, struct str *text);

/* Appends " @name(a:1)" if subgraphs are to see the directive and it may stand at `location`. Returns as
 * `arguments_print` does. */
const struct schema_input *arguments_print_directive(struct planner *planner,
                                                     const struct ast_directive *directive,
                                                     enum directive_location location, struct buffer *out);

/* NULL for a name that was not made here. */
struct subgraph_variable *arguments_find_variable(const struct planner *planner, struct str name);

/* Whether `field` has all the arguments that are printed in `text`. */
bool arguments_fit(struct str text, const struct schema_field *field);

#endif
