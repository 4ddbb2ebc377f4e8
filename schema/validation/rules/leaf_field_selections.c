#include "schema/validation/rules.h"

void check_leaf_field_selection(struct validation *validation, const struct ast_selection *field)
{
    struct type_ref type = field->field->type;
    if (type_is_composite(type.named) == (field->selection_set != NULL))
        return;

    struct str name = field->name.text;
    const char *type_text = validation_type_text(validation, type);
    if (field->selection_set) {
        validation_error(validation, field->selection_set->offset,
                         "Field \"%.*s\" must not have a selection since type \"%s\" has no subfields.",
                         STR_ARG(name), type_text);
        return;
    }
    struct str hint =
        validation->options->allows_introspection
            ? arena_format(validation->scratch, " Did you mean \"%.*s { ... }\"?", STR_ARG(name))
            : STR("");
    validation_error(validation, field->offset,
                     "Field \"%.*s\" of type \"%s\" must have a selection of subfields.%s", STR_ARG(name),
                     type_text, hint.ptr);
}
