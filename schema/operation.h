/* One operation of a document that has passed validation against the API schema.
 *
 * Lifetime: it points into the schema, which must outlive it. Threads: immutable once made. */
#ifndef SCHEMA_OPERATION_H
#define SCHEMA_OPERATION_H

#include "schema/language/parser.h"
#include "schema/request_errors.h"
#include "schema/schema.h"

struct operation_variable {
    struct str name;
    uint32_t index;
    uint32_t offset;
    struct type_ref type;
    const struct ast_value *default_value; /* NULL if there is none */
    struct str default_json;               /* that, coerced; or a lifted literal's value */
    /* Its value is needed to compile: @skip, @include, @defer or an introspection field takes it. */
    bool decides_shape;
    /* It is nullable, and stands where null is not allowed, which a default value makes valid. */
    bool null_is_error;
    bool is_condition; /* @skip, @include or @defer takes it, so coercion refuses null */
};

/* A lifted literal is named by its index among the document's literals, in decimal. */
static inline bool variable_is_literal(struct str name)
{
    return name.ptr[0] <= '9';
}

struct literal_span {
    uint32_t offset, len;
};

#define LITERAL_STAYS UINT32_MAX

/* Where a literal stands in an operation. */
struct literal_slot {
    struct ast_value *node;   /* NULL in a summary */
    struct literal_span span; /* in a summary */
    struct type_ref type;     /* `named` is NULL if compiling needs the value of any literal here */
    uint32_t first_alike;     /* of the slots of this argument, in fields with this name */
    bool has_alike;
    uint32_t source; /* in a summary: the slot whose variable stands here, or LITERAL_STAYS */
};

/* The literals of one text: each value of an argument that holds no variable, and the largest such parts of
 * those that do. */
struct literals {
    struct str text;
    VEC(struct literal_span) spans;
    /* `literals_bind` sets the rest. */
    struct str *json; /* coerced; empty for one that stays in the operation */
    uint32_t *sources;
    /* What stays, and which alike literals are equal. Texts with one skeleton share an operation if these are
     * equal too. */
    struct str distinctions;
};

/* A fragment counts wherever it is spread, whatever its type, @skip and @include. Each count stops at
 * UINT32_MAX. */
struct operation_measures {
    uint32_t depth;       /* of fields */
    uint32_t height;      /* fields; within one selection set, those of the same name are one */
    uint32_t aliases;     /* aliased fields */
    uint32_t root_fields; /* distinct response keys */
};

struct operation {
    struct arena arena; /* holds the operation and all that it points to but the schema */
    const struct schema *schema;
    struct str source; /* its own copy of the document */
    const struct ast_document *document;
    const struct ast_operation *definition; /* bound, as are the fragments that it reaches */
    VEC(const struct operation_variable *) variables;
    struct map variables_by_name;       /* with a NULL scope */
    access_rules access_rules;          /* all that can apply to its fields */
    bool may_defer;                     /* it has @defer, and is not a subscription */
    struct operation_measures measures; /* zero unless the options ask for them */
    bool allows_hints;                  /* messages may say "Did you mean" */

    /* Only if the options give literals. Their values follow those of `variables`. */
    struct literal_slot *slots;
    uint32_t slot_count;
    struct parse_limits extent; /* the document's tokens and depth */
    bool needs_equal_literals;  /* it may be valid only because two that are spelled apart are equal */
    struct str distinctions;    /* of a summary */
};

/* Up to here, comparing with each name beats hashing, and `variables_by_name` is empty. */
enum { OPERATION_FEW_VARIABLES = 8 };

/* NULL if there is none. */
const struct operation_variable *operation_find_variable(const struct operation *operation, struct str name);

/* Copies it, and gives it the next index. Runs under the caller's guard. */
void operation_add_variable(struct operation *operation, struct operation_variable variable);

enum { OPERATION_DEFAULT_MAX_STEPS = 10 * 1000 * 1000 };

struct operation_options {
    /* `max_depth` also bounds the nesting of selection sets through fragments, where each spread is a
     * level. So whatever follows an operation's selections may recurse. */
    struct parse_limits parse;
    int64_t max_steps;         /* for parsing and validating */
    uint32_t max_selections;   /* with fragments expanded; 0 for no limit */
    bool allows_introspection; /* also switches "Did you mean" hints */
    bool limits_introspection_depth;
    bool is_measured;
    const struct literals *literals; /* of the source, to find their slots; may be NULL */
    /* If set, it may change the parsed document before validation, under the guard. */
    void (*edit)(const struct schema *schema, struct ast_document *document, struct arena *arena);
};

/* Parses and validates all of `source`, and picks the operation; `name.ptr` is NULL if the request names
 * none. Returns NULL with `errors` filled. Needs no guard. */
struct operation *operation_prepare(const struct schema *schema, struct str source, struct str name,
                                    const struct operation_options *options, struct request_errors *errors);
void operation_free(struct operation *operation); /* Accepts NULL. */

/* What a cache keeps: a copy with no `document`, and of the `definition` only its kind and name. It cannot be
 * compiled. `literals` are bound to `whole`, or are NULL if they all stay. NULL if memory ran out. */
struct operation *operation_summarize(const struct operation *whole, const struct literals *literals);

/* Readies `whole` to be compiled with the values of the summary's variables, and turns the literals that the
 * summary lifts into further variables. Both must outlive it. False if memory ran out. */
bool operation_lift(struct operation *whole, const struct operation *summary,
                    const struct literals *literals);

/* Finds the literals in one pass, and appends the **skeleton**, which is the text without them. Both live in
 * that buffer's arena. False if there are none, or the text is malformed. Needs no guard. */
bool literals_find(struct literals *literals, struct str text, const struct operation_options *options,
                   struct buffer *skeleton);

/* Checks and coerces the literals for an operation with their skeleton. False if one is wrong or may pass a
 * limit; `operation_prepare` then has the verdict. Needs no guard. */
bool literals_bind(struct literals *literals, const struct operation *operation,
                   const struct operation_options *options, struct arena *arena);

struct str literals_text(const struct literals *literals, uint32_t index);

/* Appends the input fields and enum values that the lifted literals name, without their strings and numbers.
 * Texts with one summary use the same parts of the schema if this is equal too. */
void literals_write_names(const struct literals *literals, const struct operation *summary,
                          struct buffer *out);

/* Where an offset in the summary's source is in the text of these literals. */
uint32_t literals_place(const struct literals *literals, const struct operation *summary, uint32_t offset);

/* Whether it starts as a GraphQL document does. False also if memory ran out. Needs no guard. */
bool text_may_be_graphql(struct str text);

#endif
