#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "base/list.h"
#include "router/cli/changes.h"
#include "router/cli/commands.h"
#include "router/core/generation.h"
#include "router/features/persisted/formats.h"
#include "router/features/persisted/precompile.h"
#include "router/features/usage/report.h"
#include "schema/language/ast.h"
#include "schema/language/printer.h"

struct client_file {
    struct input_file source;
    const struct ast_document *document;
    /* In place of a document; kept, so that faults come in the order of the files. */
    const struct diag *fault;
    VEC(struct definition *) definitions; /* in the order of the text */
};

/* An operation, a fragment or part of a schema, up to the start of the next one. */
struct definition {
    const struct client_file *file;
    size_t offset;
    struct str text;
    const struct ast_operation *operation;
    const struct ast_fragment *fragment;
    VEC(struct str) spreads;
    struct definition *namesake;
    const struct definition *taken_for; /* the last operation whose document has it */
};

/* Each operation is checked in a document of its own, with the fragments that it reaches in any file. */
struct check {
    const struct arguments *arguments;
    const struct inputs *inputs;
    struct arena arena;
    VEC(struct client_file *) files;
    struct map paths, spread_names, faults; /* sets */
    struct map fragments;                   /* by name; scopes: each file, and NULL for all of them */
    FTS *walk;
    struct comparison *comparison; /* NULL without --against and --usage */
    struct usage_report usage;
    struct buffer *out;
    struct operation_list *listed, *manifest; /* by the config; and the one being read */
    size_t operation_count;
    bool has_failed;
};

struct file_check {
    struct check *check;
    struct operation_file file;
    VEC(struct definition *) parts; /* of the file's text; the first is the operation */
};

static void note_spreads(struct check *check, struct definition *definition,
                         const struct ast_selection_set *set)
{
    VEC_EACH (selection, set->selections) {
        if (selection->kind == AST_FRAGMENT_SPREAD) {
            VEC_PUSH(&check->arena, definition->spreads, selection->name.text);
            (void)map_add(&check->spread_names, &check->arena, NULL, selection->name.text);
        } else if (selection->selection_set) {
            note_spreads(check, definition, selection->selection_set);
        }
    }
}

static void add_definition(struct check *check, struct client_file *file, struct definition made)
{
    struct definition *definition = ARENA_NEW(&check->arena, struct definition);
    *definition = made;
    definition->file = file;
    if (made.operation || made.fragment)
        note_spreads(check, definition,
                     made.operation ? made.operation->selection_set : made.fragment->selection_set);
    VEC_PUSH(&check->arena, file->definitions, definition);
}

static int compare_definitions(const void *a, const void *b)
{
    const struct definition *const *left = a, *const *right = b;
    return (*left)->offset < (*right)->offset ? -1 : 1;
}

static struct str printed(struct check *check, const struct ast_fragment *fragment)
{
    struct buffer out = buffer_in(&check->arena);
    print_document(&out, &(struct ast_document){ .fragments = { (struct ast_fragment **)&fragment, 1, 1 } },
                   0);
    return buffer_need(&out);
}

/* Of a name that means different things, two are kept, so that validation reports it. */
static void enter_fragment(struct check *check, struct definition *definition)
{
    struct str name = definition->fragment->name.text;
    struct map_entry *own = map_entry(&check->fragments, &check->arena, definition->file, name);
    struct map_entry *any = map_entry(&check->fragments, &check->arena, NULL, name);
    own->value = definition;
    struct definition *first = any->value;
    if (!first)
        any->value = definition;
    else if (!str_equal(printed(check, first->fragment), printed(check, definition->fragment)))
        first->namesake = definition;
}

static void split_file(struct check *check, struct client_file *file)
{
    VEC_EACH (operation, file->document->operations)
        add_definition(check, file,
                       (struct definition){ .offset = operation->offset, .operation = operation });
    VEC_EACH (fragment, file->document->fragments)
        add_definition(check, file, (struct definition){ .offset = fragment->offset, .fragment = fragment });
    VEC_EACH (other, file->document->definitions)
        add_definition(check, file, (struct definition){ .offset = other->offset });
    qsort(file->definitions.items, file->definitions.count, sizeof(struct definition *), compare_definitions);
    size_t end = file->source.text.len;
    for (uint32_t i = file->definitions.count; i-- > 0;) {
        struct definition *definition = file->definitions.items[i];
        definition->text =
            (struct str){ file->source.text.data + definition->offset, end - definition->offset };
        end = definition->offset;
    }
    VEC_EACH (definition, file->definitions)
        if (definition->fragment)
            enter_fragment(check, definition);
}

static void add_file(struct check *check, const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real) &&
        !map_add(&check->paths, &check->arena, NULL, arena_copy(&check->arena, str_from(real))))
        return;
    struct client_file *file = ARENA_NEW(&check->arena, struct client_file);
    file->source = (struct input_file){ .path = arena_copy(&check->arena, str_from(path)).ptr,
                                        .text = buffer_in(&check->arena) };
    struct parse_limits limits = { UINT32_MAX,
                                   config_operation_options(check->inputs->config).parse.max_depth };
    struct diag diag;
    if (input_file_read(&file->source, &diag))
        file->document = parse_document(&check->arena, buffer_str(&file->source.text), limits, &diag);
    if (file->document)
        split_file(check, file);
    else
        file->fault = memcpy(ARENA_NEW(&check->arena, struct diag), &diag, sizeof diag);
    VEC_PUSH(&check->arena, check->files, file);
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Anything but a directory is read whatever its name, and reading it says what is wrong with it. */
static void add_path(struct check *check, char *path)
{
    check->walk = fts_open((char *[]){ path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, compare_entries);
    if (!check->walk)
        add_file(check, path);
    for (FTSENT *entry; check->walk && (entry = fts_read(check->walk));) {
        struct str name = str_from(entry->fts_name);
        bool is_given = entry->fts_level == FTS_ROOTLEVEL;
        if (!is_given && (name.ptr[0] == '.' || str_equal(name, STR("node_modules"))))
            (void)fts_set(check->walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP || entry->fts_info == FTS_DC)
            continue;
        else if (is_given || entry->fts_info == FTS_DNR || str_ends_with(name, STR(".graphql")) ||
                 str_ends_with(name, STR(".gql")))
            add_file(check, entry->fts_path);
    }
    if (check->walk)
        (void)fts_close(check->walk);
    check->walk = NULL;
}

/* The `#import "./fragment.graphql"` of graphql-tag's loader. A path that only a bundler can resolve is
 * passed over, since the fragment may be among the files all the same. */
static void add_imports(struct check *check, const struct client_file *file)
{
    struct str folder = str_folder(str_from(file->source.path));
    for (struct str rest = buffer_str(&file->source.text); rest.len > 0;) {
        struct str line = str_trim(str_cut(&rest, '\n'));
        if (str_trim(str_cut(&line, '#')).len > 0 || !str_starts_with(str_trim(line), STR("import ")))
            continue;
        char quote = memchr(line.ptr, '"', line.len) ? '"' : '\'';
        (void)str_cut(&line, quote);
        struct str target = str_cut(&line, quote);
        const char *path = arena_format(&check->arena, "%.*s%.*s", STR_ARG(folder), STR_ARG(target)).ptr;
        if (str_starts_with(target, STR(".")) && !file_is_missing(path) && !file_is_stream(path))
            add_file(check, path);
    }
}

static void take(struct file_check *check, struct definition *definition)
{
    if (!definition || (check->parts.count > 0 && definition->taken_for == check->parts.items[0]))
        return;
    VEC_PUSH(&check->file.arena, check->parts, definition);
    definition->taken_for = check->parts.items[0];
    buffer_append(&check->file.source.text, definition->text);
    buffer_append_char(&check->file.source.text, '\n');
}

/* A name means the fragment in the same file, or else that in the operation's, or else any. */
static void take_fragments(struct file_check *check)
{
    const struct map *fragments = &check->check->fragments;
    VEC_EACH (part, check->parts) {
        VEC_EACH (name, part->spreads) {
            struct definition *near = map_get(fragments, part->file, name);
            near = near ? near : map_get(fragments, check->parts.items[0]->file, name);
            struct definition *any = near ? NULL : map_get(fragments, NULL, name);
            take(check, near ? near : any);
            take(check, any ? any->namesake : NULL);
        }
    }
}

/* Whether it makes its file invalid for a client that sends the whole file. */
static bool is_stray(const struct check *check, const struct definition *definition)
{
    if (!definition->fragment)
        return !definition->operation;
    struct str name = definition->fragment->name.text;
    return !map_get(&check->spread_names, NULL, name) ||
           map_get(&check->fragments, definition->file, name) != definition;
}

/* A fragment's fault is reported once, however many operations reach it. */
static void on_fault(const struct operation_file *file, struct diag *diag)
{
    const struct file_check *check = CONTAINER_OF(file, struct file_check, file);
    size_t offset = diag->offset == DIAG_NO_OFFSET ? 0 : diag->offset;
    struct definition *const *part = check->parts.items;
    for (; offset > (*part)->text.len && part + 1 < check->parts.items + check->parts.count; part++)
        offset -= (*part)->text.len + 1;
    diag->offset = (*part)->offset + (offset < (*part)->text.len ? offset : (*part)->text.len);
    struct str fault = arena_format(&check->check->arena, "%zu %s", diag->offset, diag->message);
    if (map_add(&check->check->faults, &check->check->arena, *part, fault))
        inputs_report(&(*part)->file->source, diag);
}

static struct str name_of(struct check *check, const struct definition *definition)
{
    char place[INPUT_PLACE_BYTES];
    struct str name = definition->operation->name.text;
    input_file_locate(&definition->file->source, definition->offset, place);
    return arena_format(&check->arena, "%.*s at %s", STR_ARG(name.len ? name : STR("an operation")), place);
}

static void check_operation(void *file)
{
    struct file_check *check = CONTAINER_OF(file, struct file_check, file);
    take_fragments(check);
    struct str text = buffer_need(&check->file.source.text);
    if (check->check->arguments->against)
        changes_note_document(check->check->comparison, check->file.inputs->config, text,
                              name_of(check->check, check->parts.items[0]));
    if (!operation_file_prepare(file, (struct str){ 0 }))
        guard_stop(GUARD_STOPPED);
    struct str *json = ARENA_ARRAY(&check->file.arena, struct str, check->file.operation->variables.count);
    for (unsigned i = 0; i < plan_variant_combine(check->file.operation, i, false, json); i++) {
        struct program *program = operation_file_plan(file, (struct variable_values){ json });
        if (!program)
            guard_stop(GUARD_STOPPED);
        program_release(program);
    }
}

/* Strays and operations whose names clash are added to a document, so that validation reports them. */
static void check_file(struct check *check, const struct client_file *file)
{
    if (file->fault) {
        inputs_report(&file->source, file->fault);
        check->has_failed = true;
    }
    struct map names = { 0 };
    struct definition *first = NULL;
    VEC_EACH (definition, file->definitions) {
        if (!definition->operation)
            continue;
        check->operation_count++;
        if (client_document_is_local(check->inputs->schema, definition->operation))
            continue;
        struct file_check one = { .check = check, .file = { .inputs = check->inputs, .on_fault = on_fault } };
        struct map_entry *name = map_entry(&names, &check->arena, NULL, definition->operation->name.text);
        take(&one, definition);
        take(&one, name->value);
        if (first && (name->key.len == 0 || first->operation->name.text.len == 0))
            take(&one, first);
        if (!first)
            VEC_EACH (other, file->definitions)
                take(&one, is_stray(check, other) ? other : NULL);
        first = first ? first : definition;
        name->value = definition;
        check->has_failed |= !operation_file_run(&one.file, check_operation);
    }
}

static void note_list(struct check *check, const struct operation_list *list)
{
    VEC_EACH (id, list->ids)
        changes_note_document(check->comparison, check->inputs->config, id->document->body,
                              arena_format(&check->arena, "%.*s%s%.*s in %s", STR_ARG(id->id),
                                           id->client_name.len ? " of " : "", STR_ARG(id->client_name),
                                           id->file));
}

/* A report in Hive's format, or else a manifest. */
static void note_json(struct check *check, const char *path)
{
    enum { MAX_DEPTH = 64 };
    struct input_file file = { .path = path, .text = buffer_in(&check->arena) };
    struct diag diag;
    check->manifest = operation_list_create();
    if (!check->manifest)
        guard_stop(GUARD_OUT_OF_MEMORY);
    const struct json_value *json = input_file_read(&file, &diag)
                                        ? json_parse(&check->arena, buffer_str(&file.text), MAX_DEPTH, &diag)
                                        : NULL;
    if (json && (changes_note_hive_report(check->comparison, check->inputs->config, json) ||
                 manifest_read(check->manifest, buffer_str(&file.text), path, &diag))) {
        note_list(check, check->manifest);
    } else {
        inputs_report(&file, &diag);
        check->has_failed = true;
    }
    operation_list_free(check->manifest);
    check->manifest = NULL;
}

/* Only a report that has counted every request can vouch that nobody uses a field. */
static void note_usage(struct check *check)
{
    const struct arguments *arguments = check->arguments;
    for (uint32_t i = 0; i < arguments->usage_report_count; i++)
        usage_read(&check->usage, arguments->usage_reports[i], arguments->timeout_ms);
    const struct usage_source total = usage_report_total(&check->usage);
    usage_report_sort(&check->usage);
    changes_note_counts(check->comparison, &check->usage);
    if (arguments->format != EXPLAIN_JSON && total.start_ms > 0)
        usage_write_extent(&check->usage, check->out);
    if (usage_report_is_complete(&check->usage) && total.requests > 0)
        return;
    (void)fprintf(stderr, "router: The usage report %s, so it cannot show that anything is unused.\n",
                  usage_report_is_complete(&check->usage) ? "has no requests" : "is incomplete");
    check->has_failed = true;
}

static void check_files(void *context)
{
    struct check *check = context;
    for (size_t i = 0; i < check->arguments->file_count; i++) {
        char *path = check->arguments->files[i];
        if (check->arguments->against && str_ends_with(str_from(path), STR(".json")))
            note_json(check, path);
        else
            add_path(check, path);
    }
    VEC_EACH (file, check->files)
        add_imports(check, file);
    VEC_EACH (file, check->files)
        check_file(check, file);
    bool has_operations =
        check->operation_count > 0 || (check->comparison && check->comparison->has_operations);
    if (check->arguments->file_count > 0 && !has_operations && !check->has_failed) {
        (void)fputs("router: The files hold no operation. In a directory, *.graphql and *.gql are read.\n",
                    stderr);
        check->has_failed = true;
    }
    if (check->arguments->against && check->listed)
        note_list(check, check->listed);
    if (check->arguments->usage_report_count > 0)
        note_usage(check);
    if (check->arguments->against)
        changes_find(check->comparison);
    else if (check->comparison)
        changes_find_missing(check->comparison, &check->usage);
}

static struct schema *load_earlier(struct input_file *file)
{
    struct diag diag;
    struct schema *schema = input_file_read(file, &diag) ? schema_load(buffer_str(&file->text), &diag) : NULL;
    if (!schema)
        inputs_report(file, &diag);
    return schema;
}

bool check_command(const struct arguments *arguments, struct inputs *inputs, struct buffer *out)
{
    struct check check = {
        .arguments = arguments, .inputs = inputs, .usage.arena = &check.arena, .out = out
    };
    struct input_file earlier = { .path = arguments->against };
    struct schema *old = earlier.path ? load_earlier(&earlier) : NULL;
    struct comparison comparison = { &check.arena, old, .new = inputs->schema };
    bool is_json = arguments->format == EXPLAIN_JSON;
    check.comparison = old || arguments->usage_report_count > 0 ? &comparison : NULL;
    check.has_failed = (earlier.path && !old) || !compile_manifests(inputs, false, &check.listed);
    /* The changes say why a manifest no longer compiles. */
    if (old || !check.has_failed) {
        if (guard_run(GUARD_UNLIMITED, check_files, &check) != GUARD_DONE) {
            (void)fputs("router: Out of memory.\n", stderr);
            check.has_failed = true;
        } else if (check.comparison) {
            check.has_failed |= !changes_write(&comparison, &earlier, &inputs->supergraph, is_json, out);
        }
    }
    uint32_t subgraphs = inputs->schema->subgraphs.count;
    size_t operations = check.operation_count + (check.listed ? check.listed->ids.count : 0);
    if (!check.has_failed && old && !is_json)
        buffer_format(out, "OK: no breaking change%s.\n", comparison.has_operations ? " in use" : "");
    else if (!check.has_failed && check.comparison && !is_json)
        buffer_append(
            out, STR("OK: nothing in use was removed. To check for other changes too, pass --against.\n"));
    else if (!check.has_failed && !check.comparison)
        buffer_format(out, "OK: %u subgraph%s, %zu operation%s.\n", subgraphs, subgraphs == 1 ? "" : "s",
                      operations, operations == 1 ? "" : "s");
    if (check.walk)
        (void)fts_close(check.walk);
    operation_list_free(check.listed);
    operation_list_free(check.manifest);
    arena_free(&check.arena);
    schema_free(old);
    buffer_free(&earlier.text);
    return !check.has_failed;
}
