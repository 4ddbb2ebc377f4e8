#include "schema/validation/rules.h"

static void check_label(struct validation *validation, const struct ast_directive *defer)
{
    const struct ast_value *label = collect_defer_argument(defer, STR("label"));
    if (label && label->kind == AST_VARIABLE)
        validation_error(validation, defer->offset,
                         "Directive \"@defer\"'s label argument must be a static string.");
    if (!label || label->kind != AST_STRING)
        return;
    struct map_entry *entry = map_entry(&validation->defer_labels, validation->scratch, NULL, label->text);
    const struct ast_value *earlier = entry->value;
    entry->value = (void *)label;
    if (earlier)
        validation_locate(validation,
                          validation_error(validation, earlier->offset,
                                           "Directive \"@defer\"'s label argument must be unique."),
                          label->offset);
}

void check_defer(struct validation *validation, const struct ast_directive *defer,
                 const struct schema_type *parent)
{
    const struct schema_type *const *roots = validation->schema->roots;
    if (parent && (parent == roots[OPERATION_MUTATION] || parent == roots[OPERATION_SUBSCRIPTION]))
        validation_error(validation, defer->offset,
                         "Directive \"@defer\" cannot be used on root %s type \"%.*s\".",
                         parent == roots[OPERATION_MUTATION] ? "mutation" : "subscription",
                         EXCERPT_ARG(parent->element.name));
    check_label(validation, defer);
}
