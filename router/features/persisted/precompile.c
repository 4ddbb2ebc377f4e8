#include "router/features/persisted/precompile.h"

#include <assert.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/utf8.h"
#include "planner/plan.h"
#include "planner/program_check.h"
#include "router/config/input_store.h"
#include "router/core/generation.h"
#include "router/features/persisted/formats.h"
#include "router/features/persisted/settings.h"

enum { MAX_FILE_BYTES = 512 * 1024 * 1024, MAX_LOGGED_PROBLEMS = 20 };

struct work {
    struct precompilation job;
    struct diag *diag;
    struct operation_options operation_options;
    struct plan_options plan_options;
    struct listed_document *document;
    /* What must be freed if the guard stops. */
    struct arena options, scratch;
    struct operation *operation;
    struct program *program;
};

static void add_flags(struct digester *digester, const bool *flags, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        digester_add_number(digester, flags[i]);
}

static_assert(sizeof(struct plan_options) == 6 * sizeof(int64_t), "each option belongs in the next function");

static struct digest digest_settings(const struct plan_options *options, const struct schema *schema)
{
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, (uint64_t)options->max_steps);
    add_flags(&digester, options->enabled_labels, schema->labels.count);
    add_flags(&digester, options->unbatched_subgraphs, schema->subgraphs.count);
    add_flags(&digester, options->unverified_subgraphs, schema->subgraphs.count);
    if (options->cached_subgraphs)
        add_flags(&digester, options->cached_subgraphs, schema->subgraphs.count);
    return digester_finish(&digester);
}

/* NULL if it has the same basis. */
static const char *find_difference(const struct operation_list *list, const struct operation_list *donor)
{
    if (!digest_equal(&list->basis.supergraph, &donor->basis.supergraph))
        return "another supergraph";
    return digest_equal(&list->basis.settings, &donor->basis.settings) ? NULL : "other planner settings";
}

static void settle_basis(struct work *work)
{
    struct precompilation *job = &work->job;
    struct operation_list *list = job->list;
    work->operation_options = config_operation_options(job->config);
    work->plan_options = config_plan_options(job->config, job->schema, &work->options);
    /* So that every run gives the same programs. The other outcomes are variants like any other. */
    work->plan_options.rounds_percent_labels = true;
    list->basis.supergraph = digest_of(job->supergraph);
    list->basis.settings = digest_settings(&work->plan_options, job->schema);

    if (job->previous && find_difference(list, job->previous))
        job->previous = NULL;
    if (job->saved)
        list->stale_reason =
            job->saved->stale_reason ? job->saved->stale_reason : find_difference(list, job->saved);
    if (list->stale_reason)
        job->saved = NULL;
}

static bool note_problem(struct work *work, struct str message, size_t offset)
{
    struct listed_document *document = work->document;
    document->problem = arena_copy(&work->job.list->arena, message);
    if (offset != DIAG_NO_OFFSET)
        document->problem_position = diag_locate(document->body, offset);
    work->job.list->problem_count++;
    return false;
}

static bool note_diag(struct work *work, const struct diag *diag)
{
    if (diag->kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return note_problem(work, str_from(diag->message), diag->offset);
}

static struct program *find_compiled(struct work *work, struct listed_program wanted)
{
    struct str body = work->document->body;
    struct program *program =
        operation_list_find_program(work->job.previous, body, wanted.operation_name, wanted.variant);
    if (program)
        return program;
    program = operation_list_find_program(work->job.saved, body, wanted.operation_name, wanted.variant);
    struct diag mismatch;
    if (!program || program_check_against(program, work->operation, &mismatch))
        return program;
    diag_fail(work->diag, DIAG_NO_OFFSET, "The file of programs is damaged. In the operation \"%.*s\": %s",
              EXCERPT_ARG(work->document->first_id->id), mismatch.message);
    guard_stop(GUARD_STOPPED);
}

static bool compile_variant(struct work *work, const struct plan_request *request)
{
    struct operation_list *list = work->job.list;
    struct buffer key = buffer_in(&work->scratch);
    plan_variant_key(request, &key);
    struct listed_program listed = { request->operation->definition->name.text, buffer_need(&key), NULL };
    if (operation_list_find_program(list, work->document->body, listed.operation_name, listed.variant))
        return true;

    listed.program = find_compiled(work, listed);
    if (listed.program) {
        list->reused_count++;
    } else {
        struct diag diag;
        listed.program = work->program = plan_compile(request, &diag);
        if (!listed.program)
            return note_diag(work, &diag);
        list->planned_count++;
    }
    operation_list_add_program(list, work->document, listed);
    program_release(work->program);
    work->program = NULL;
    return true;
}

static bool compile_variants(struct work *work, const char *access)
{
    const struct operation *operation = work->operation;
    struct str *json = ARENA_ARRAY(&work->scratch, struct str, operation->variables.count);
    const struct plan_request request = {
        .operation = operation,
        .values.json = json,
        .options = &work->plan_options,
        .access = access,
        .allows_defer = work->job.config->defer_support, /* a client that writes @defer takes parts */
    };
    for (int omits_optional = 0; omits_optional <= 1; omits_optional++) {
        for (unsigned i = 0; i < plan_variant_combine(operation, i, omits_optional, json); i++) {
            if (!compile_variant(work, &request))
                return false;
        }
    }
    return true;
}

static bool compile_operation(struct work *work, struct str name)
{
    struct request_errors errors = { .arena = &work->scratch };
    work->operation =
        operation_prepare(work->job.schema, work->document->body, name, &work->operation_options, &errors);
    if (errors.out_of_memory)
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (!work->operation) {
        const struct request_error *error = errors.first;
        return note_problem(work, error->message,
                            error->offset_count > 0 ? error->offsets[0] : DIAG_NO_OFFSET);
    }
    /* For a caller who may see all, and for one who passes no rule. What a caller may see is part of a
     * variant's key, so no other caller finds these programs. */
    uint32_t count = work->operation->access_rules.count;
    char *denied = memset(ARENA_ARRAY(&work->scratch, char, count), ACCESS_DENIED, count);
    bool is_compiled = compile_variants(work, NULL) && (count == 0 || compile_variants(work, denied));
    operation_free(work->operation);
    work->operation = NULL;
    return is_compiled;
}

static bool compile_document(struct work *work)
{
    struct diag diag;
    const struct ast_document *parsed =
        parse_document(&work->scratch, work->document->body, work->operation_options.parse, &diag);
    if (!parsed)
        return note_diag(work, &diag);
    if (parsed->operations.count <= 1)
        return compile_operation(work, (struct str){ 0 });
    VEC_EACH (operation, parsed->operations) {
        if (!compile_operation(work, operation->name.text))
            return false;
    }
    return true;
}

static void compile_all(void *context)
{
    struct work *work = context;
    const struct precompilation *job = &work->job;
    /* An ID that a manifest has keeps the manifest's body. */
    if (job->adds_saved_ids)
        VEC_EACH (listed, job->saved->ids)
            operation_list_add(job->list, listed->id, listed->client_name, listed->document->body,
                               listed->file);
    settle_basis(work);
    VEC_EACH (document, job->list->documents) {
        if (job->on_progress && !job->on_progress(job->context, document_index, job->list->documents.count)) {
            diag_fail(work->diag, DIAG_NO_OFFSET, "Compiling was interrupted.");
            guard_stop(GUARD_STOPPED);
        }
        work->document = document;
        compile_document(work);
        arena_free(&work->scratch);
    }
    if (persisted_settings(job->config)->persisted.has_safelist ||
        persisted_settings(job->config)->persisted.logs_unknown)
        operation_list_sign(job->list, &work->scratch);
}

bool precompile(const struct precompilation *precompilation, struct diag *diag)
{
    struct work work = { .job = *precompilation, .diag = diag };
    enum guard_result result = guard_run(GUARD_UNLIMITED, compile_all, &work);
    program_release(work.program);
    operation_free(work.operation);
    arena_free(&work.scratch);
    arena_free(&work.options);
    return result == GUARD_OUT_OF_MEMORY ? diag_out_of_memory(diag) : result == GUARD_DONE;
}

static bool read_file(struct inputs *inputs, const char *path, struct diag *diag)
{
    struct input_file *file = &inputs->other_file;
    buffer_free(&file->text);
    file->path = path;
    struct input_store *store = inputs->overrides.store;
    enum version_kind kind = input_store_read(store, path, MAX_FILE_BYTES, &file->text, diag);
    input_store_mark(store, path);
    return kind == VERSION_TEXT;
}

struct config_strings persisted_manifests(const struct inputs *inputs)
{
    return persisted_flags.manifests.count > 0 ? persisted_flags.manifests
                                               : persisted_settings(inputs->config)->manifests;
}

static bool fill_list(struct inputs *inputs, struct operation_list *saved, struct precompilation job,
                      struct diag *diag)
{
    struct buffer *text = &inputs->other_file.text;
    VEC_EACH (path, persisted_manifests(inputs)) {
        if (!read_file(inputs, path.ptr, diag) || !manifest_read(job.list, buffer_str(text), path.ptr, diag))
            return false;
    }
    const char *path = persisted_flags.programs_path;
    if (saved && (!read_file(inputs, path, diag) || !saved_read(saved, buffer_str(text), path, diag)))
        return false;
    buffer_free(text);

    job.schema = inputs->schema;
    job.supergraph = buffer_str(&inputs->supergraph.text);
    job.config = inputs->config;
    job.saved = saved;
    /* Taking an operation out of the manifests must stop it, although an older file of programs has it. */
    job.adds_saved_ids = saved && !(persisted_settings(inputs->config)->persisted.has_safelist &&
                                    persisted_manifests(inputs).count > 0);
    return precompile(&job, diag);
}

const struct input_file *persisted_load(struct inputs *inputs, struct precompilation job,
                                        struct operation_list **list, struct diag *diag)
{
    const struct config_persisted *config = &persisted_settings(inputs->config)->persisted;
    bool has_files = persisted_manifests(inputs).count > 0 || persisted_flags.programs_path;
    if (!config->enabled && !has_files)
        return NULL;
    if (config->has_safelist && !has_files) {
        diag_fail(
            diag, DIAG_NO_OFFSET,
            "A safelist needs persisted_queries.local_manifests, or --programs. No list is fetched from "
            "GraphOS.");
        return &inputs->config_file;
    }
    *list = job.list = operation_list_create();
    struct operation_list *saved = persisted_flags.programs_path ? operation_list_create() : NULL;
    bool has_lists = job.list && (saved || !persisted_flags.programs_path);
    bool is_filled = has_lists ? fill_list(inputs, saved, job, diag) : diag_out_of_memory(diag);
    operation_list_free(saved);
    if (is_filled)
        return NULL;
    return inputs->other_file.path ? &inputs->other_file : &inputs->config_file;
}

void persisted_log(const struct operation_list *list)
{
    if (!list)
        return;
    if (list->stale_reason)
        log_warn("The saved programs do not fit, so their operations were recompiled",
                 LOG_TEXT("compiled_for", list->stale_reason));
    uint32_t logged = 0;
    VEC_EACH (document, list->documents) {
        if (document->problem.len > 0 && logged++ < MAX_LOGGED_PROBLEMS)
            log_warn("A persisted operation does not compile, and will be answered with an error",
                     LOG_TEXT("file", document->first_id->file), LOG_STR("id", document->first_id->id),
                     LOG_STR("reason", document->problem));
    }
    if (list->ids.count == 0)
        log_warn(
            "No persisted operation is listed: set persisted_queries.local_manifests, or pass --programs");
    else
        log_info("Persisted operations are ready", LOG_INT("operations", list->ids.count),
                 LOG_INT("invalid", list->problem_count), LOG_INT("programs_planned", list->planned_count),
                 LOG_INT("programs_reused", list->reused_count));
}

static void print_problem(const struct listed_document *document)
{
    struct buffer line = { 0 };
    buffer_format(&line, "%s: operation ", document->first_id->file);
    json_write_string(&line, document->first_id->id);
    struct diag_position position = document->problem_position;
    if (position.line > 0)
        buffer_format(&line, ", at %u:%u of its body", position.line, position.column);
    buffer_format(&line, ": %.*s", STR_ARG(document->problem));
    struct buffer printable = { .failed = line.failed };
    utf8_write_printable(&printable, buffer_str(&line));
    (void)fprintf(stderr, "%s\n", buffer_terminate(&printable) ? printable.data : "Out of memory.");
    buffer_free(&printable);
    buffer_free(&line);
}

bool persisted_print_problems(const struct operation_list *list)
{
    if (!list || list->problem_count == 0)
        return true;
    VEC_EACH (document, list->documents) {
        if (document->problem.len > 0)
            print_problem(document);
    }
    (void)fprintf(stderr, "%u of %u persisted operations cannot be compiled.\n", list->problem_count,
                  list->documents.count);
    return false;
}
