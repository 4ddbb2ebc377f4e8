/* What the validation rules share: the document in hand, what the walk has noted of it, and reporting.
 * The rules are those of the specification's section 5, and the router's own limits. `check_` functions
 * report what is wrong; `resolve_` functions also return what a name means, or NULL after reporting it. To
 * all of them a hidden element does not exist. Everything here runs under the caller's guard. */
#ifndef SCHEMA_VALIDATION_CONTEXT_H
#define SCHEMA_VALIDATION_CONTEXT_H

#include "schema/collect.h"
#include "schema/hints.h"

enum { VALIDATION_MAX_ERRORS = 100 };

/* Where a value stands. */
struct value_position {
    struct type_ref type;             /* `named` is NULL if it is unknown, as inside a custom scalar */
    const struct schema_type *one_of; /* if the value is a field of this @oneOf input object */
    bool has_default;
    bool is_condition;  /* within @skip, @include or @defer */
    bool decides_shape; /* that, or within an introspection field's arguments */
};

/* What the document does with one variable name. */
struct variable_name {
    /* While the walk is in `user`: the uses there. */
    const struct outline *user;
    struct variable_use *uses;
    /* While the rules look at `definer`: its variable of this name. */
    const struct outline *definer;
    struct defined_variable *variable;
};

/* The uses of one variable, within one definition, in positions that are alike. */
struct variable_use {
    struct variable_name *name;
    struct value_position position;
    VEC(const struct ast_value *) nodes;
    struct variable_use *next; /* of the same name and definition */
};

struct defined_variable {
    const struct ast_variable *node;
    struct variable_name *name;
    struct type_ref type; /* `named` is NULL if it is unknown */
    bool is_used, is_condition, decides_shape, null_is_error;
};

struct spread {
    const struct ast_selection *node; /* its fragment exists */
    uint32_t depth;                   /* of the selection set that holds it, from 1 */
    uint32_t fields_above;
};

enum search_state { SEARCH_NOT_BEGUN, SEARCH_UNDER_WAY, SEARCH_DONE };

/* What the rules that follow spreads need of an operation or a fragment, so that they need not walk it. */
struct outline {
    VEC(struct spread) spreads;
    VEC(struct variable_use *) uses;
    VEC(struct defined_variable *) variables;
    /* From here to `introspection`, they come to include the fragments that it reaches. */
    uint32_t depth, selections;
    struct operation_measures measures;
    access_rules access_rules; /* that can apply to its fields, whatever the variables are */
    bool reaches_variables, reaches_defer;
    const struct ast_selection *introspection; /* some __schema or __type */
    bool is_used;
    const struct outline *reached_from; /* the operation whose variables were last followed here */
    enum search_state cycle_search;
    uint32_t place_in_path; /* while the search is under way */
    uint32_t list_nesting;  /* of introspection lists, plus one; 0 until it is known */
};

struct validation {
    const struct schema *schema;
    struct ast_document *document;
    const struct operation_options *options;
    struct request_errors *errors;
    struct arena *scratch;

    struct outline *operations, *fragments;    /* parallel to the document's */
    VEC(struct outline *) fragments_bottom_up; /* each after those that it spreads */
    VEC(const struct ast_selection *) introspection_fields;
    struct map names, fragments_by_name, variable_names, arguments_by_name, defer_labels;
    const struct ast_selection **fields_by_key; /* the first with each */
    uint32_t key_mask;
    const struct map_entry *latest_variable; /* one name tends to come many times in a row */
    bool has_contested_key;                  /* two fields anywhere may share a response key, and differ */
    struct collector collector;
    struct hinter hinter;
    uint32_t error_count;

    /* If the options give literals. */
    struct literal_slot *slots;
    struct map literals_by_argument;
    struct str holder_name, argument_name; /* where the walk is */
    bool keeps_literals;                   /* there */
    bool needs_equal_literals;
};

/* Stops the guard once there are too many errors. */
struct request_error *validation_error(struct validation *validation, uint32_t offset, const char *format,
                                       ...) __attribute__((format(printf, 3, 4), cold));

/* Text for messages, in the scratch arena and of bounded length. */
const char *validation_type_text(struct validation *validation, struct type_ref type);
const char *validation_value_text(struct validation *validation, const struct ast_value *value);

/* The fields that `type` gets from `set` whatever @skip and @include say; all of them if `type` is NULL. */
field_groups validation_collect(struct validation *validation, const struct schema_type *type,
                                struct ast_selection_set *set);

/* Validates a document against the API schema, and binds its names.
 * `subject` has its schema and `document`. Returns what was learnt of the document, in `scratch`, or NULL
 * with `errors` filled. Runs under the caller's guard, and stops it after an error that ends validation. */
struct validation *validate_document(const struct operation *subject, struct ast_document *document,
                                     const struct operation_options *options, struct arena *scratch,
                                     struct request_errors *errors);

struct first_name {
    struct ast_name name;
    struct request_error *error; /* that reports its repetition */
};

/* Adds the name to a scope, which is any address, or returns its first occurrence there. */
struct first_name *name_add(struct validation *validation, const void *scope, struct ast_name name);

/* Adds the name, or reports it as "There can be only one `what` named...", with its first occurrence. `sigil`
 * goes before the name. */
void name_demand_new(struct validation *validation, const void *scope, struct ast_name name, const char *what,
                     const char *sigil);

struct walk {
    struct validation *validation;
    struct outline *outline;
    uint32_t fields_above;
};

/* A field or a directive, as something that takes arguments. */
struct argument_holder {
    const ast_arguments *given;
    const schema_inputs *defined;     /* NULL if the field or directive is unknown */
    const struct schema_type *parent; /* NULL for a directive */
    struct str name;
    uint32_t offset;
};

void walk_document(struct validation *validation);
void walk_directives(struct walk walk, const ast_directives *directives, enum directive_location location);
void walk_arguments(struct walk walk, const struct argument_holder *holder, struct value_position outer);
void walk_value(struct walk walk, struct ast_value *value, const struct value_position *position);
struct variable_name *variable_name(struct validation *validation, struct str text);

/* Fills the value's slot, if it has one. */
void note_literal(struct validation *validation, struct ast_value *value,
                  const struct value_position *position);

/* The walk notes every field, so that the check is skipped if no two could conflict. */
void note_field_for_merging(struct validation *validation, const struct ast_selection *field);
void check_field_selection_merging(struct validation *validation);

#endif
