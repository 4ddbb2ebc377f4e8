/* Notes who uses each part of a schema. */
#include "base/json.h"
#include "router/cli/changes.h"
#include "router/cli/commands.h"
#include "router/core/generation.h"
#include "router/features/usage/report.h"
#include "schema/usage.h"

struct usage {
    struct comparison *comparison;
    const struct schema *schema;
    struct str user;
};

static void use(const struct usage *usage, struct str part)
{
    struct comparison *comparison = usage->comparison;
    struct map_entry *entry = map_entry(&comparison->users, comparison->arena, usage->schema, part);
    if (!entry->value)
        entry->value = ARENA_NEW(comparison->arena, change_users);
    if (map_add(&comparison->users, comparison->arena, entry, usage->user))
        VEC_PUSH(comparison->arena, *(change_users *)entry->value, usage->user);
}

static void use_in_both(struct comparison *comparison, struct str part, struct str user)
{
    use(&(struct usage){ comparison, comparison->old, user }, part);
    use(&(struct usage){ comparison, comparison->new, user }, part);
}

struct document_job {
    struct usage usage;
    const struct operation *operation;
};

static void use_document(void *context)
{
    const struct document_job *job = context;
    struct arena *arena = job->usage.comparison->arena;
    struct operation operation = *job->operation;
    VEC_EACH (definition, operation.document->operations) {
        operation.definition = definition;
        struct operation_usage used = operation_find_usage(&operation, NULL, arena, arena);
        VEC_EACH (coordinate, used.coordinates)
            use(&job->usage, coordinate->text);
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
        job.operation = operation;
        bool is_short =
            operation ? guard_run(GUARD_UNLIMITED, use_document, &job) != GUARD_DONE : errors.out_of_memory;
        operation_free(operation);
        if (is_short)
            guard_stop(GUARD_OUT_OF_MEMORY);
    }
}

/* Its text has lost its aliases and literals, so it may not be valid any more. Its `fields` always count. */
static void use_reported(struct comparison *comparison, const struct config *config,
                         const struct json_value *operation, struct str user)
{
    const struct json_value *fields = json_member(operation, STR("fields"));
    changes_note_document(comparison, config, json_member_text(operation, "operation"), user);
    for (const struct json_value *field = fields ? fields->first : NULL; field; field = field->next) {
        struct str rest = field->text, part = str_cut(&rest, '!');
        rest = part;
        struct str type = str_cut(&rest, '.');
        use_in_both(comparison, part, user);
        use_in_both(comparison, type, user);
    }
}

bool changes_note_hive_report(struct comparison *comparison, const struct config *config,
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
            const struct json_value *operation =
                map_get(&by_key, NULL, json_member_text(item, "operationMapKey"));
            const struct json_value *client = json_member(json_member(item, STR("metadata")), STR("client"));
            struct str name = json_member_text(operation, "operationName"),
                       client_name = json_member_text(client, "name");
            struct str user = arena_format(comparison->arena, "%.*s of %.*s %.*s",
                                           STR_ARG(name.len ? name : STR("an operation")),
                                           STR_ARG(client_name.len ? client_name : STR("an unnamed client")),
                                           STR_ARG(json_member_text(client, "version")));
            if (operation && map_add(&by_key, comparison->arena, operation, user))
                use_reported(comparison, config, operation, str_trim(user));
        }
    }
    return true;
}

void changes_note_counts(struct comparison *comparison, const struct usage_report *report)
{
    comparison->has_operations = true;
    VEC_EACH (coordinate, report->coordinates) {
        uint64_t named = 0;
        VEC_EACH (user, coordinate->users) {
            use_in_both(comparison, coordinate->text, usage_user_name(comparison->arena, user));
            named += user->count.requests;
        }
        if (coordinate->count.requests > named)
            use_in_both(comparison, coordinate->text, STR("operations that the report does not name"));
    }
    const schema_members members =
        comparison->old ? schema_list_members(comparison->old, comparison->arena) : (schema_members){ 0 };
    const struct usage unknown = { comparison, comparison->old,
                                   STR("anyone, for all the report knows: its routers' schemas lack it") };
    VEC_EACH (member, members)
        if (!usage_report_find(report, member.coordinate))
            use(&unknown, member.coordinate);
}
