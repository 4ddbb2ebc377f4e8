/* The field sets of @key, @requires and @provides, and the selections of @fromContext. */
#include "composer/model.h"

static const char *code_of(struct composer *composer, const struct use *use, const char *fault)
{
    enum known known = use->definition->known;
    return say(composer, "%s_%s",
               known == KNOWN_KEY        ? "KEY"
               : known == KNOWN_REQUIRES ? "REQUIRES"
                                         : "PROVIDES",
               fault);
}

static void report_set(struct composer *composer, const struct part *holder, const struct use *use,
                       const char *fault, const char *text)
{
    composer->mergeable_errors += use->definition->known != KNOWN_KEY;
    report_at(composer, code_of(composer, use, fault), holder->home, use->offset,
              "@%s(fields: %s) on \"%s\": %s", use->definition->name.ptr,
              say_value(composer, use_argument(use, "fields")), say_part(composer, holder), text);
}

/* As in "$name { field }". */
static void parse_context_selection(struct composer *composer, struct use *use)
{
    struct str text = use_text(use, "field");
    while (text.len > 0 && (uint8_t)text.ptr[0] <= ' ')
        text = (struct str){ text.ptr + 1, text.len - 1 };
    if (!str_starts_with(text, STR("$")))
        return;
    size_t end = 1;
    while (end < text.len && is_name_character(text.ptr[end]))
        end++;
    struct diag diag;
    use->context = (struct str){ text.ptr + 1, end - 1 };
    use->fields = parse_field_set(composer->arena, (struct str){ text.ptr + end, text.len - end },
                                  COMPOSER_PARSE_LIMITS, &diag);
}

static void parse_sets(struct composer *composer, struct part *part)
{
    VEC_EACH (use, part->uses) {
        enum known known = use->definition->known;
        if (known == KNOWN_FROM_CONTEXT)
            parse_context_selection(composer, use);
        if (known < KNOWN_KEY || known > KNOWN_PROVIDES)
            continue;
        const struct ast_value *text = use_argument(use, "fields");
        struct diag diag;
        if (!text || text->kind != AST_STRING)
            report_set(composer, part, use, "INVALID_FIELDS_TYPE",
                       "the fields must be one string.\nWrite them as in fields: \"id owner { id }\".");
        else if (!(use->fields = parse_field_set(composer->arena, text->text, COMPOSER_PARSE_LIMITS, &diag)))
            report_set(composer, part, use, "INVALID_FIELDS",
                       say(composer, "%s\nWrite the fields as in \"id owner { id }\".", diag.message));
    }
}

void field_sets_parse(struct composer *composer, struct sdl *subgraph)
{
    sdl_walk(composer, subgraph, parse_sets);
}

static struct part *type_of_fragment(struct part *type, const struct ast_selection *fragment)
{
    return fragment->name.text.len > 0 ? sdl_type(type->home, fragment->name.text) : type;
}

void field_set_visit(struct composer *composer, struct part *type, const struct ast_selection_set *set,
                     field_visitor *visit, void *context)
{
    if (!set || !type || !part_is_composite(type))
        return;
    VEC_EACH (selection, set->selections) {
        struct part *field = selection->kind == AST_FIELD ? part_member(type, selection->name.text) : NULL;
        if (field) {
            visit(composer, field, selection, context);
            field_set_visit(composer, field->type.named, selection->selection_set, visit, context);
        } else if (selection->kind == AST_INLINE_FRAGMENT) {
            field_set_visit(composer, type_of_fragment(type, selection), selection->selection_set, visit,
                            context);
        }
    }
}

struct marking {
    enum known known;
    bool is_extension_key;
};

static void mark_one(struct part *field, const struct marking *marking)
{
    field->is_used = true;
    field->is_shareable |= marking->known == KNOWN_KEY;
    field->is_provided |= marking->known == KNOWN_PROVIDES;
    field->is_extension_key |= marking->is_extension_key;
    field->is_external &= !marking->is_extension_key;
}

static void mark_field(struct composer *composer, struct part *field, const struct ast_selection *selection,
                       void *context)
{
    (void)composer;
    mark_one(field, context);
    VEC_EACH (implementer, field->parent->implementers) {
        struct part *implementing = part_member(implementer, selection->name.text);
        if (implementing)
            mark_one(implementing, context);
    }
}

/* On a type, it holds for the fields of the same definition or extension. */
static bool is_marked_shareable(const struct part *field)
{
    if (part_has(field->parent, KNOWN_SHAREABLE)) {
        guard_spend(field->parent->uses.count);
        VEC_EACH (use, field->parent->uses)
            if (use->definition->known == KNOWN_SHAREABLE && use->declaration == field->declaration)
                return true;
    }
    return part_has(field, KNOWN_SHAREABLE);
}

static void mark_declared(struct composer *composer, struct part *field)
{
    (void)composer;
    if (field->kind != PART_FIELD)
        return;
    field->is_external = part_has(field, KNOWN_EXTERNAL) || part_has(field->parent, KNOWN_EXTERNAL);
    field->is_shareable = is_marked_shareable(field);
    field->is_provided = field->is_used = false;
    VEC_EACH (interface, field->parent->types)
        field->is_used |= part_member(interface, field->name) != NULL;
}

static void mark_selected(struct composer *composer, struct part *part)
{
    VEC_EACH (use, part->uses) {
        if (!use->fields)
            continue;
        struct marking marking = { use->definition->known,
                                   use->definition->known == KNOWN_KEY && use_is_on_extension(use, part) };
        if (marking.known == KNOWN_FROM_CONTEXT) {
            parts setters = context_setters(composer, part->home, use->context);
            VEC_EACH (setter, setters)
                field_set_visit(composer, setter, use->fields, mark_field, &marking);
        } else {
            struct part *below = marking.known == KNOWN_REQUIRES ? part->parent : part->type.named;
            field_set_visit(composer, marking.known == KNOWN_KEY ? part : below, use->fields, mark_field,
                            &marking);
        }
    }
}

void field_sets_mark(struct composer *composer, struct sdl *subgraph)
{
    sdl_walk(composer, subgraph, mark_declared);
    sdl_walk(composer, subgraph, mark_selected);
}

static bool is_external_somewhere(const struct part *field)
{
    VEC_EACH (implementer, field->parent->implementers) {
        const struct part *implementing = part_member(implementer, field->name);
        if (implementing && implementing->is_external)
            return true;
    }
    return field->is_external;
}

/* What is wrong stays, to be reported. */
static bool keep_external(struct part *type, struct ast_selection *selection)
{
    if (selection->kind != AST_FIELD) {
        type = type_of_fragment(type, selection);
        return !type || !selection->selection_set || field_set_keep_external(type, selection->selection_set);
    }
    const struct part *field = part_has_fields(type) ? part_member(type, selection->name.text) : NULL;
    if (!field)
        return !str_equal(selection->name.text, STR("__typename"));
    if (is_external_somewhere(field) || part_is_composite(field->type.named) != !!selection->selection_set)
        return true;
    return selection->selection_set && field_set_keep_external(field->type.named, selection->selection_set);
}

bool field_set_keep_external(struct part *type, struct ast_selection_set *set)
{
    uint32_t kept = 0;
    VEC_EACH (selection, set->selections)
        if (keep_external(type, selection))
            set->selections.items[kept++] = selection;
    set->selections.count = kept;
    return kept > 0;
}

struct set_check {
    struct composer *composer;
    const struct part *holder;
    const struct use *use;
};

#define FAULT(check, fault, ...)                                                                             \
    report_set((check)->composer, (check)->holder, (check)->use, fault, say((check)->composer, __VA_ARGS__))

static void check_set(const struct set_check *check, struct part *type, const struct ast_selection_set *set,
                      bool is_external);

static void check_is_external(const struct set_check *check, const struct part *type, struct str name)
{
    if (check->use->definition->known != KNOWN_KEY)
        FAULT(check, "FIELDS_MISSING_EXTERNAL",
              "this subgraph resolves \"%s.%.*s\" itself.\nTake it out of the set. If another subgraph "
              "resolves it and it is no key field of an extension, mark it @external instead.",
              type->name.ptr, STR_ARG(name));
}

static void check_field(const struct set_check *check, struct part *type,
                        const struct ast_selection *selection, bool is_external)
{
    struct composer *composer = check->composer;
    enum known known = check->use->definition->known;
    struct str name = selection->name.text;
    const struct part *field = part_member(type, name);
    if (selection->alias.text.len > 0)
        FAULT(check, "INVALID_FIELDS", "a field set cannot have aliases.\nRemove \"%.*s:\".",
              STR_ARG(selection->alias.text));
    if (str_equal(name, STR("__typename")) && !selection->selection_set && selection->arguments.count == 0) {
        if (!is_external)
            check_is_external(check, type, name);
        return;
    }
    if (!field) {
        FAULT(check, "INVALID_FIELDS",
              "\"%s\" has no field \"%.*s\" in this subgraph.%s\nAdd the field, with @external if another "
              "subgraph resolves it.%s",
              type->name.ptr, STR_ARG(name), say_nearest(composer, name, type->members),
              memchr(name.ptr, '_', name.len) ? " graphql-ruby camelizes the names of fields." : "");
        return;
    }
    struct part *named = field->type.named;
    const char *flaw = graphql_rules_arguments(composer, field, selection->arguments);
    if (known != KNOWN_REQUIRES && field->members.count > 0)
        FAULT(check, flaw ? "INVALID_FIELDS" : "FIELDS_HAS_ARGS",
              "\"%s\" takes arguments.\nSelect only fields that take none.", say_part(composer, field));
    else if (flaw)
        FAULT(check, "INVALID_FIELDS", "%s\nCorrect the arguments.", flaw);
    if (known == KNOWN_KEY && part_is_composite(named) && named->kind != PART_OBJECT)
        FAULT(check, "FIELDS_SELECT_INVALID_TYPE",
              "the type of \"%s\" is %s.\nBuild the key from scalars, enums and object types.",
              say_part(composer, field), say_kind(named));
    is_external |= selection->selection_set ? is_external_somewhere(field) : field->is_external;
    if (part_is_composite(named) != !!selection->selection_set)
        FAULT(check, "INVALID_FIELDS", "the type of \"%s\" is %s.\n%s", say_part(composer, field),
              say_kind(named),
              selection->selection_set ? "Remove the braces after it."
                                       : "Select some of its fields, in braces.");
    else if (selection->selection_set)
        check_set(check, named, selection->selection_set, is_external);
    else if (!is_external)
        check_is_external(check, type, name);
}

static void check_set(const struct set_check *check, struct part *type, const struct ast_selection_set *set,
                      bool is_external)
{
    VEC_EACH (selection, set->selections) {
        VEC_EACH (directive, selection->directives)
            FAULT(check,
                  sdl_directive(type->home, directive->name.text) ? "DIRECTIVE_IN_FIELDS_ARG"
                                                                  : "INVALID_FIELDS",
                  "a field set cannot have directives.\nRemove @%.*s.", STR_ARG(directive->name.text));
        struct part *condition =
            selection->kind == AST_INLINE_FRAGMENT ? type_of_fragment(type, selection) : NULL;
        if (selection->kind == AST_FIELD)
            check_field(check, type, selection, is_external);
        else if (condition && part_is_composite(condition))
            check_set(check, condition, selection->selection_set, is_external);
        else
            FAULT(
                check, "INVALID_FIELDS",
                "\"%.*s\" is no object type, interface or union of this subgraph.\nUse an inline fragment on "
                "one that is.",
                STR_ARG(selection->name.text));
    }
}

void field_set_check(struct composer *composer, struct part *holder, const struct use *use, struct part *type)
{
    if (use->fields)
        check_set(&(struct set_check){ composer, holder, use }, type, use->fields, false);
}
