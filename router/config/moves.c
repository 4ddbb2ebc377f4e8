/* Brings the keys that Apollo Router has moved to their present places, and leaves out the optional parts
 * that have a fault. */
#include "router/config/keys.h"

static const struct config_entry *find_path(const struct config_node *map, struct str path)
{
    const struct config_entry *entry = config_find_entry(map, config_cut_key(&path));
    return entry && path.len > 0 ? find_path(entry->value, path) : entry;
}

static struct config_node *copy_node(struct config_reader *reader, const struct config_node *node)
{
    guard_spend((int64_t)(node->entries.count * sizeof(struct config_entry)));
    struct config_node *copy = ARENA_NEW(reader->scratch, struct config_node);
    *copy = *node;
    VEC_RESERVE(reader->scratch, copy->entries, node->entries.count + 1);
    VEC_EACH (entry, node->entries)
        copy->entries.items[entry_index] = entry;
    return copy;
}

/* A copy of `map`, which may be NULL, with `entry` at `path`. An entry without a value removes the key. */
static const struct config_node *with_entry(struct config_reader *reader, const struct config_node *map,
                                            struct str path, struct config_entry entry)
{
    if (!map || map->kind == NODE_NULL)
        map = copy_node(reader, &(struct config_node){ NODE_MAP, .offset = entry.offset });
    if (map->kind != NODE_MAP)
        return map; /* whoever reads it reports that */
    entry.key = config_cut_key(&path);
    const struct config_entry *present = config_find_entry(map, entry.key);
    if (path.len > 0) {
        const struct config_node *below = with_entry(reader, present ? present->value : NULL, path, entry);
        entry = present ? *present : (struct config_entry){ .key = entry.key, .offset = entry.offset };
        entry.value = below;
    }
    struct config_node *copy = copy_node(reader, map);
    copy->entries.count = 0;
    VEC_EACH (other, map->entries)
        if (entry.value || !str_equal(other.key, entry.key))
            copy->entries.items[copy->entries.count++] = str_equal(other.key, entry.key) ? entry : other;
    if (!present)
        copy->entries.items[copy->entries.count++] = entry;
    return copy;
}

/* A single value counts as a list of one. */
static void append_items(struct config_reader *reader, struct config_node *list,
                         const struct config_node *node)
{
    if (node->kind == NODE_LIST) {
        guard_spend((int64_t)(node->entries.count * sizeof(struct config_entry)));
        VEC_EACH (item, node->entries)
            VEC_PUSH(reader->scratch, list->entries, item);
    } else if (node->kind != NODE_NULL) {
        VEC_PUSH(reader->scratch, list->entries,
                 (struct config_entry){ .offset = node->offset, .value = node });
    }
}

/* Where a file has both, the present key holds; but neither can switch on what the other switches off. */
static bool prevails(struct config_reader *reader, const struct config_node *old,
                     const struct config_node *present)
{
    return config_is_empty(present) ||
           (old->kind == NODE_SCALAR &&
            str_equal_ignoring_case(str_trim(config_expand(reader, old)), STR("false")));
}

static void report(struct config_reader *reader, const struct config_move *move, struct str at, size_t offset,
                   bool is_overruled)
{
    const char *dot = at.len > 0 ? "." : "";
    struct str old = move->from ? arena_format(reader->scratch, "%.*s%s%s", STR_ARG(at), dot, move->from)
                                : arena_format(reader->scratch, "%s directly under %.*s",
                                               move->kind == NODE_LIST ? "A list" : "A value", STR_ARG(at));
    struct str place = arena_format(reader->scratch, "%.*s%s%s", STR_ARG(at), dot, move->to ? move->to : "");
    if (!move->to)
        config_note_fault(reader, offset, "%s is from before Apollo Router 2, and is gone. Remove it.",
                          old.ptr);
    else if (move->is_refused)
        config_note_fault(reader, offset, "%s is from before Apollo Router 2. The present key is %s.",
                          old.ptr, place.ptr);
    else if (is_overruled)
        config_warn(reader, offset, "%s is ignored: it has moved to %s, which is set too.", old.ptr,
                    place.ptr);
    else if (!move->is_shorthand)
        config_warn(reader, offset, "%s has moved to %s%s.", old.ptr,
                    move->way == MOVE_PLACED ? "" : "an item of ", place.ptr)
            ->is_move = true;
}

static const struct config_node *apply(struct config_reader *reader, const struct config_move *move,
                                       const struct config_node *block, struct str at)
{
    const struct config_entry whole = { .offset = block->offset, .value = block };
    const struct config_entry *old = move->from                  ? find_path(block, str_from(move->from))
                                     : block->kind == move->kind ? &whole
                                                                 : NULL;
    if (!old)
        return block;
    block = move->from ? with_entry(reader, block, str_from(move->from), (struct config_entry){ 0 }) : NULL;
    const struct config_entry *present = move->to ? find_path(block, str_from(move->to)) : NULL;
    bool is_overruled = present && move->way == MOVE_PLACED && !prevails(reader, old->value, present->value);
    report(reader, move, at, old->offset, is_overruled);
    if (!move->to || move->way == MOVE_DROPPED || is_overruled || old->value->kind == NODE_NULL)
        return block;

    struct config_entry moved = { .offset = old->offset,
                                  .value = old->value,
                                  .is_moved = move->way == MOVE_PLACED };
    if (move->way != MOVE_PLACED) {
        struct config_node *list =
            copy_node(reader, &(struct config_node){ NODE_LIST, .offset = old->value->offset });
        if (present)
            append_items(reader, list, present->value);
        append_items(reader, list,
                     move->way == MOVE_APPENDED ? old->value : with_entry(reader, NULL, old->key, moved));
        moved.value = list;
    }
    return with_entry(reader, block, str_from(move->to), moved);
}

/* False, with a warning for each, if an earlier run found faults in the optional part at `at`. */
static bool keeps_part(struct config_reader *reader, const struct config_move *move, struct str at)
{
    struct map_entry *known = map_entry(&reader->parts, reader->scratch, NULL, at);
    if (!known->value)
        known->value = ARENA_NEW(reader->scratch, struct config_part);
    struct config_part *part = known->value;
    part->is_strict = *move->consequence == '\0';
    for (const struct config_fault *fault = part->faults; fault; fault = fault->next)
        config_warn(reader, fault->diag.offset, "%.*s is ignored, so %s. %s", STR_ARG(at), move->consequence,
                    fault->diag.message)
            ->ignored_part = arena_copy(&reader->config->arena, at);
    part->is_left_out = part->faults != NULL;
    return !part->is_left_out;
}

/* Applies the move wherever `pattern` leads from `node`, which is at `at`. Gives `node` if nothing moved, and
 * NULL if it is left out. */
static const struct config_node *seek(struct config_reader *reader, const struct config_move *move,
                                      const struct config_node *node, struct str at, struct str pattern)
{
    if (pattern.len == 0 && move->consequence)
        return keeps_part(reader, move, at) ? node : NULL;
    if (pattern.len == 0)
        return apply(reader, move, node, at);
    struct str key = config_cut_key(&pattern);
    if (str_equal(key, STR("{all}"))) {
        node = seek(reader, move, node, at, arena_format(reader->scratch, "all.%.*s", STR_ARG(pattern)));
        return seek(reader, move, node, at,
                    arena_format(reader->scratch, "subgraphs.*.%.*s", STR_ARG(pattern)));
    }
    struct config_node *copy = NULL;
    VEC_EACH (entry, node->entries) {
        guard_spend(1);
        if (!str_equal(key, STR("*")) && !str_equal(key, entry.key))
            continue;
        /* A part goes by the path that its faults have, which is where the file has it. */
        struct str below = move->consequence && entry.is_moved
                               ? config_path_of(reader, entry.value)
                               : config_path_below(reader, at, node, entry_index);
        const struct config_node *value = seek(reader, move, entry.value, below, pattern);
        if (value != entry.value) {
            copy = copy ? copy : copy_node(reader, node);
            copy->entries.items[entry_index].value = value;
        }
    }
    if (!copy)
        return node;
    uint32_t kept = 0;
    VEC_EACH (entry, copy->entries)
        if (entry.value)
            copy->entries.items[kept++] = entry;
    copy->entries.count = kept;
    return copy;
}

const struct config_node *config_apply_moves(struct config_reader *reader, const struct config_node *root)
{
    /* The refused ones are the older, so what they move may move again. */
    enum { REFUSED_MOVES, OTHER_MOVES, PARTS };
    for (int round = REFUSED_MOVES; round <= PARTS; round++)
        VEC_EACH (table, reader->config->tables)
            for (const struct config_move *move = table->moves; move && move->at; move++)
                if (round == (move->is_refused ? REFUSED_MOVES : move->consequence ? PARTS : OTHER_MOVES))
                    root = seek(reader, move, root, STR(""), str_from(move->at));
    return root;
}
