#include "schema/validation/name_set.h"

struct first_name *name_set_add(struct validation *validation, struct name_set *set, struct ast_name name)
{
    for (uint32_t i = 0; i < set->count; i++)
        if (str_equal(set->few[i].name.text, name.text))
            return &set->few[i];
    if (set->count < NAME_SET_FEW) {
        set->few[set->count++] = (struct first_name){ .name = name };
        return NULL;
    }

    struct map_entry *entry = map_entry(&set->rest, validation->scratch, NULL, name.text);
    if (entry->value)
        return entry->value;
    struct first_name *first = entry->value = ARENA_NEW(validation->scratch, struct first_name);
    first->name = name;
    return NULL;
}

bool name_set_demand_new(struct validation *validation, struct name_set *set, struct ast_name name,
                         const char *what, const char *sigil)
{
    struct first_name *first = name_set_add(validation, set, name);
    if (!first)
        return true;
    if (!first->error)
        first->error =
            validation_error(validation, first->name.offset, "There can be only one %s named \"%s%.*s\".",
                             what, sigil, EXCERPT_ARG(name.text));
    validation_locate(validation, first->error, name.offset);
    return false;
}
