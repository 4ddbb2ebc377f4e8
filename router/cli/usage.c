/* Notes which parts of a schema each operation uses. */
#include "base/json.h"
#include "router/cli/changes.h"
#include "router/cli/commands.h"
#include "router/core/generation.h"

struct usage {
    struct comparison *comparison;
    const struct schema *schema;
    struct str user;
};

/* Returns whether that is news of this user. */
static bool use(const struct usage *usage, struct str part)
{
    struct comparison *comparison = usage->comparison;
    struct map_entry *entry = map_entry(&comparison->users, comparison->arena, usage->schema, part);
    if (!entry->value)
        entry->value = ARENA_NEW(comparison->arena, change_users);
    bool is_new = map_add(&comparison->users, comparison->arena, entry, usage->user);
    if (is_new)
        VEC_PUSH(comparison->arena, *(change_users *)entry->value, usage->user);
    return is_new;
}

/* A variable may hold any value of an input type, and a field may return any of an enum. */
static void use_whole_type(const struct usage *usage, const struct schema_type *first)
{
    struct comparison *comparison = usage->comparison;
    schema_types types = { 0 };
    VEC_PUSH(comparison->arena, types, first);
    VEC_EACH (type, types) {
        if (!use(usage, change_coordinate(comparison, type->element.name, STR("*"))))
            continue;
        use(usage, type->element.name);
        VEC_EACH (value, type->enum_values)
            use(usage, change_coordinate(comparison, type->element.name, value->name));
        VEC_EACH (field, type->input_fields) {
            use(usage, change_coordinate(comparison, type->element.name, field->element.name));
            VEC_PUSH(comparison->arena, types, field->type.named);
        }
    }
}

static void use_inputs(const struct usage *usage, struct str parent, ast_arguments given,
                       const schema_inputs *inputs);

static void use_value(const struct usage *usage, const struct ast_value *value,
                      const struct schema_type *type)
{
    use(usage, type->element.name);
    if (value->kind == AST_VARIABLE)
        use_whole_type(usage, type);
    if (value->kind == AST_ENUM)
        use(usage, change_coordinate(usage->comparison, type->element.name, value->text));
    VEC_EACH (item, value->items)
        use_value(usage, item, type);
    use_inputs(usage, type->element.name, value->fields, &type->input_fields);
}

static void use_inputs(const struct usage *usage, struct str parent, ast_arguments given,
                       const schema_inputs *inputs)
{
    VEC_EACH (pair, given) {
        const struct schema_input *input = schema_find_argument(inputs, pair.name.text);
        if (input) {
            use(usage, change_coordinate(usage->comparison, parent, input->element.name));
            use_value(usage, pair.value, input->type.named);
        }
    }
}

static void use_directives(const struct usage *usage, ast_directives directives)
{
    VEC_EACH (directive, directives) {
        struct str name = arena_format(usage->comparison->arena, "@%.*s", STR_ARG(directive->name.text));
        use(usage, name);
        use_inputs(usage, name, directive->arguments,
                   &schema_find_directive(usage->schema, directive->name.text)->arguments);
    }
}

/* A type condition holds only while the one type belongs to the other. */
static void use_condition(const struct usage *usage, const struct schema_type *parent,
                          const struct schema_type *condition)
{
    const char *names[] = { parent->element.name.ptr, condition->element.name.ptr };
    use(usage, condition->element.name);
    for (int i = 0; i < 2; i++)
        use(usage, arena_format(usage->comparison->arena, "%s on %s", names[i], names[!i]));
}

static void use_selections(const struct usage *usage, const struct schema_type *parent,
                           const struct ast_selection_set *set)
{
    use(usage, parent->element.name);
    VEC_EACH (selection, set->selections) {
        const struct schema_type *type = selection->kind == AST_FIELD ? selection->field->type.named
                                         : selection->fragment        ? selection->fragment->type
                                         : selection->type            ? selection->type
                                                                      : parent;
        use_directives(usage, selection->directives);
        if (selection->kind == AST_FIELD) {
            struct str field =
                change_coordinate(usage->comparison, parent->element.name, selection->field->element.name);
            use(usage, field);
            use_inputs(usage, field, selection->arguments, &selection->field->arguments);
            use_whole_type(usage, type);
        } else {
            use_condition(usage, parent, type);
        }
        if (selection->selection_set)
            use_selections(usage, type, selection->selection_set);
    }
}

struct document_job {
    struct usage usage;
    const struct ast_document *document;
};

static void use_document(void *context)
{
    const struct document_job *job = context;
    VEC_EACH (operation, job->document->operations) {
        use_directives(&job->usage, operation->directives);
        use_selections(&job->usage, job->usage.schema->roots[operation->kind], operation->selection_set);
    }
    VEC_EACH (fragment, job->document->fragments) {
        use_directives(&job->usage, fragment->directives);
        use_selections(&job->usage, fragment->type, fragment->selection_set);
    }
}

void changes_note_document(struct comparison *comparison, const struct config *config, struct str text,
                           struct str user)
{
    struct operation_options options = config_operation_options(config);
    options.edit = client_document_strip;
    options.allows_introspection = true;
    comparison->has_operations = true;
    struct diag diag;
    const struct ast_document *parsed = parse_document(comparison->arena, text, options.parse, &diag);
    struct str name =
        parsed && parsed->operations.count > 1 ? parsed->operations.items[0]->name.text : (struct str){ 0 };
    for (int is_new = 0; is_new <= 1; is_new++) {
        struct document_job job = { { comparison, is_new ? comparison->new : comparison->old, user }, NULL };
        struct request_errors errors = { .arena = comparison->arena };
        struct operation *operation = operation_prepare(job.usage.schema, text, name, &options, &errors);
        job.document = operation ? operation->document : NULL;
        bool is_short =
            operation ? guard_run(GUARD_UNLIMITED, use_document, &job) != GUARD_DONE : errors.out_of_memory;
        operation_free(operation);
        if (is_short)
            guard_stop(GUARD_OUT_OF_MEMORY);
    }
}

static struct str text_of(const struct json_value *object, const char *key)
{
    const struct json_value *member = json_member(object, str_from(key));
    return member && member->kind == JSON_KIND_STRING ? member->text : STR("");
}

/* Its text has lost its aliases and literals, so it may not be valid any more. Its `fields` always count. */
static void use_reported(struct comparison *comparison, const struct config *config,
                         const struct json_value *operation, struct str user)
{
    const struct json_value *fields = json_member(operation, STR("fields"));
    changes_note_document(comparison, config, text_of(operation, "operation"), user);
    for (const struct json_value *field = fields ? fields->first : NULL; field; field = field->next) {
        struct str rest = field->text, part = str_cut(&rest, '!');
        rest = part;
        struct str type = str_cut(&rest, '.');
        for (int is_new = 0; is_new <= 1; is_new++) {
            const struct usage usage = { comparison, is_new ? comparison->new : comparison->old, user };
            use(&usage, part);
            use(&usage, type);
        }
    }
}

bool changes_note_usage_report(struct comparison *comparison, const struct config *config,
                               const struct json_value *report)
{
    const struct json_value *map = json_member(report, STR("map"));
    if (!map || map->kind != JSON_KIND_OBJECT)
        return false;
    struct map by_key = { 0 };
    for (struct json_value *operation = map->first; operation; operation = operation->next)
        map_entry(&by_key, comparison->arena, NULL, operation->key)->value = operation;
    static const char *const lists[] = { "operations", "subscriptionOperations" };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const struct json_value *list = json_member(report, str_from(lists[i]));
        for (const struct json_value *item = list ? list->first : NULL; item; item = item->next) {
            const struct json_value *operation = map_get(&by_key, NULL, text_of(item, "operationMapKey"));
            const struct json_value *client = json_member(json_member(item, STR("metadata")), STR("client"));
            struct str name = text_of(operation, "operationName"), client_name = text_of(client, "name");
            struct str user = arena_format(comparison->arena, "%.*s of %.*s %.*s",
                                           STR_ARG(name.len ? name : STR("an operation")),
                                           STR_ARG(client_name.len ? client_name : STR("an unnamed client")),
                                           STR_ARG(text_of(client, "version")));
            if (operation && map_add(&by_key, comparison->arena, operation, user))
                use_reported(comparison, config, operation, str_trim(user));
        }
    }
    return true;
}
