/* What an operation uses of its schema, and its signature. People delete fields on its word, so it errs
 * towards more. It does not depend on the values of variables:
 *
 * - A field counts whatever its @skip, @include and type conditions.
 * - A field of an interface, and its arguments, count also for each object type that implements that.
 * - A variable counts as every member of its type, at any depth, and so does a field whose type is an enum.
 * - A literal counts as the input fields and enum values that it names.
 *
 * Ownership: all of it lives in the arena, and points to neither the operation nor the schema. */
#ifndef SCHEMA_USAGE_H
#define SCHEMA_USAGE_H

#include "base/digest.h"
#include "schema/operation.h"

/* The first two are what Hive's `fields` has. */
enum coordinate_kind {
    COORDINATE_MEMBER,       /* `Type.field`, `Type.field.argument`, `Input.field` or `Enum.VALUE` */
    COORDINATE_INPUT_SCALAR, /* `ID`, if a field's argument takes one, at any depth */
    /* Any other `Type`; `@directive` and `@directive.argument`; `A on B` and `B on A` for a type condition */
    COORDINATE_OTHER,
};

struct coordinate {
    struct str text; /* needs no escapes in JSON */
    enum coordinate_kind kind;
    bool is_given; /* an argument or input field with a literal other than null, or a variable's default */
};

struct operation_usage {
    struct str name; /* empty if it has none */
    /* The operation and the fragments that it reaches: sorted, without white space or aliases, and with each
     * literal replaced by the blank of its type (0, "", false, [], {}, or null for an enum). */
    struct str signature;
    VEC(struct coordinate *) coordinates; /* sorted, with at least one member; `__typename` is one */
    bool is_introspection;                /* it selects `__schema` or `__type`, and no other data */
    struct digest digest;                 /* of the signature and the set of coordinates */
};

/* `operation` is whole, not a summary. `literals` are those that have been lifted out of it, or NULL. Runs
 * under a guard. `scratch` may be freed afterwards, and may be `arena`. */
struct operation_usage operation_find_usage(const struct operation *operation,
                                            const struct literals *literals, struct arena *arena,
                                            struct arena *scratch);

/* A field, an argument, an input field or an enum value of the API schema. */
struct schema_member {
    struct str coordinate;
    const struct schema_element *element;
};

typedef VEC(struct schema_member) schema_members;

/* All but those of introspection. Runs under a guard. */
schema_members schema_list_members(const struct schema *schema, struct arena *arena);

#endif
