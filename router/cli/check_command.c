#include "router/cli/check_command.h"

#include "router/cli/operation_file.h"
#include "router/persisted/list.h"
#include "schema/schema.h"

/* Every combination of this many conditions is planned. Further ones follow the first few. */
enum { MAX_FREE_CONDITIONS = 4 };

struct file_check {
    struct operation_file file;
    const struct operation *operation;
    struct str *json; /* for the variables of `operation` */
    size_t operation_count;
};

static void make_room_for_variables(void *context)
{
    struct file_check *check = context;
    check->json = ARENA_ARRAY(&check->file.arena, struct str, check->operation->variables.count);
}

/* Each bit of `combination` is a condition's value. Returns the number of combinations. */
static unsigned choose_values(struct file_check *check, unsigned combination)
{
    unsigned conditions = 0;
    VEC_EACH (variable, check->operation->variables) {
        struct str value = PLAN_ANY_VALUE;
        if (variable->decides_shape && variable->type.named->scalar == SCALAR_BOOLEAN)
            value = (combination >> (conditions++ % MAX_FREE_CONDITIONS)) & 1 ? STR("true") : STR("false");
        check->json[variable->index] = value;
    }
    return 1U << (conditions < MAX_FREE_CONDITIONS ? conditions : MAX_FREE_CONDITIONS);
}

static bool plan_variants(struct file_check *check, const struct operation *operation)
{
    check->operation = operation;
    if (!operation_file_run(&check->file, make_room_for_variables, check))
        return false;
    for (unsigned combination = 0; combination < choose_values(check, combination); combination++) {
        struct program *program =
            operation_file_plan(&check->file, operation, (struct variable_values){ check->json });
        if (!program)
            return false;
        program_release(program);
    }
    return true;
}

static bool check_operations(struct file_check *check)
{
    bool ok = true;
    uint32_t count = check->file.document->operations.count;
    /* A file without operations goes round once, so that validation says what is wrong with it. */
    for (uint32_t i = 0; i == 0 || i < count; i++) {
        struct str name =
            count > 1 ? check->file.document->operations.items[i]->name.text : (struct str){ 0 };
        struct operation *operation = operation_file_prepare(&check->file, name);
        /* Validation covers the whole file, and would say the same for the next operation. */
        if (!operation)
            return false;
        ok &= plan_variants(check, operation);
        operation_free(operation);
        check->operation_count++;
    }
    return ok;
}

bool check_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out)
{
    struct file_check check = { .operation_count =
                                    inputs->operation_list ? inputs->operation_list->ids.count : 0 };
    bool ok = true;
    for (size_t i = 0; i < arguments->file_count; i++) {
        ok &= operation_file_open(&check.file, inputs, arguments->files[i]) && check_operations(&check);
        operation_file_close(&check.file);
    }
    if (ok) {
        uint32_t subgraphs = inputs->schema->subgraphs.count;
        buffer_format(out, "OK: %u subgraph%s, %zu operation%s.\n", subgraphs, subgraphs == 1 ? "" : "s",
                      check.operation_count, check.operation_count == 1 ? "" : "s");
    }
    return ok;
}
