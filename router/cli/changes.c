#include "router/cli/changes.h"

#include "base/json.h"
#include "base/utf8.h"
#include "router/features/usage/report.h"
#include "schema/coercion.h"
#include "schema/language/printer.h"
#include "schema/usage.h"

enum { MAX_LISTED_USERS = 10 };

/* Comparing. */

/* A part that both schemas may have. */
struct subject {
    struct str coordinate;
    const struct schema_element *element; /* the new one, if there is one */
    bool is_removal;
};

__attribute__((format(printf, 5, 6))) static void add(struct comparison *comparison,
                                                      enum change_severity severity, struct subject subject,
                                                      struct str touches, const char *format, ...)
{
    struct buffer message = buffer_in(comparison->arena);
    va_list arguments;
    va_start(arguments, format);
    buffer_format(&message, "%.*s ", STR_ARG(subject.coordinate));
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    VEC_PUSH(comparison->arena, comparison->changes,
             (struct change){ severity, subject.coordinate, buffer_need(&message), touches,
                              subject.is_removal, subject.element->offset });
}

/* Every part starts with its element, and so this takes any of them, or NULL. */
static bool is_visible(const void *part)
{
    return part && !((const struct schema_element *)part)->hidden;
}

/* Returns whether the part is still there. */
static bool compare_presence(struct comparison *comparison, struct str coordinate, const void *old,
                             const void *new)
{
    const struct schema_element *element = new;
    if (!is_visible(old))
        return false;
    if (!is_visible(new))
        add(comparison, CHANGE_BREAKING, (struct subject){ coordinate, old, true }, coordinate,
            element ? "is now @inaccessible." : "was removed.");
    return is_visible(new);
}

static void note_deprecation(struct comparison *comparison, struct str parent,
                             const struct schema_element *element)
{
    if (element->hidden || !element->deprecation_reason.ptr)
        return;
    struct str coordinate = change_coordinate(comparison, parent, element->name);
    struct buffer reason = buffer_in(comparison->arena);
    print_string(&reason, element->deprecation_reason);
    add(comparison, CHANGE_DEPRECATED, (struct subject){ coordinate, element, false }, coordinate,
        "is deprecated: %.*s", STR_ARG(buffer_need(&reason)));
}

/* An output may promise more than before, and an input may demand less. */
static void compare_types(struct comparison *comparison, struct subject subject, struct str touches,
                          struct type_ref old, struct type_ref new, bool is_input)
{
    uint32_t lost = is_input ? new.non_null & ~old.non_null : old.non_null & ~new.non_null;
    if (str_equal(old.named->element.name, new.named->element.name) && old.list_depth == new.list_depth &&
        lost == 0)
        return;
    struct buffer text = buffer_in(comparison->arena);
    type_ref_print(&text, old);
    buffer_append(&text, STR(" to "));
    type_ref_print(&text, new);
    add(comparison, CHANGE_BREAKING, subject, touches, "changed its type from %.*s.",
        STR_ARG(buffer_need(&text)));
}

static struct str default_of(struct comparison *comparison, const struct schema_input *input)
{
    struct buffer text = buffer_in(comparison->arena);
    if (!input->default_value)
        return STR("none");
    print_value(&text, input->default_value);
    return buffer_need(&text);
}

/* What an operation leaves out can matter too, so some of these touch all who use the parent. */
static void compare_inputs(struct comparison *comparison, struct str parent, const schema_inputs *old,
                           const schema_inputs *new)
{
    VEC_EACH (before, *old) {
        const struct schema_input *after = schema_find_argument(new, before->element.name);
        struct subject subject = { change_coordinate(comparison, parent, before->element.name),
                                   (const void *)after, false };
        if (!compare_presence(comparison, subject.coordinate, before, after))
            continue;
        struct str from = default_of(comparison, before), to = default_of(comparison, after);
        if (input_is_required(after) && !input_is_required(before)) {
            add(comparison, CHANGE_BREAKING, subject, parent, "is now required.");
            continue;
        }
        compare_types(comparison, subject, subject.coordinate, before->type, after->type, true);
        if (!str_equal(from, to))
            add(comparison, CHANGE_DANGEROUS, subject, parent, "changed its default from %.*s to %.*s.",
                STR_ARG(from), STR_ARG(to));
    }
    VEC_EACH (after, *new) {
        bool is_required = input_is_required(after);
        if (is_visible(after) && !is_visible(schema_find_argument(old, after->element.name)))
            add(comparison, is_required ? CHANGE_BREAKING : CHANGE_DANGEROUS,
                (struct subject){ change_coordinate(comparison, parent, after->element.name), &after->element,
                                  false },
                parent, is_required ? "was added, and is required." : "was added.");
    }
}

/* Whether the abstract type of that schema has a visible type of this name. */
static bool has_member(const struct schema *schema, const struct schema_type *abstract, struct str name)
{
    const struct schema_type *member = schema_find_type(schema, name);
    return is_visible(member) && (schema_types_contain(&abstract->possible_types, member) ||
                                  schema_types_contain(&member->interfaces, abstract));
}

static void compare_members(struct comparison *comparison, const struct schema_type *old,
                            const struct schema_type *new)
{
    struct subject subject = { new->element.name, &new->element, false };
    VEC_EACH (member, comparison->old->types)
        if (member != old && has_member(comparison->old, old, member->element.name) &&
            !has_member(comparison->new, new, member->element.name))
            add(comparison, CHANGE_BREAKING, subject,
                arena_format(comparison->arena, "%s on %s", member->element.name.ptr, old->element.name.ptr),
                "can no longer be a %s.", member->element.name.ptr);
    VEC_EACH (member, new->possible_types)
        if (is_visible(member) && !has_member(comparison->old, old, member->element.name))
            add(comparison, CHANGE_DANGEROUS, subject, subject.coordinate, "can now be a %s.",
                member->element.name.ptr);
}

static void compare_type(struct comparison *comparison, const struct schema_type *old,
                         const struct schema_type *new)
{
    struct str name = old->element.name;
    struct subject subject = { name, &new->element, false };
    if (old->kind != new->kind) {
        add(comparison, CHANGE_BREAKING, subject, name, "is now another kind of type.");
        return;
    }
    if (new->is_one_of && !old->is_one_of)
        add(comparison, CHANGE_BREAKING, subject, name, "is now @oneOf.");
    VEC_EACH (before, old->fields) {
        const struct schema_field *after = schema_find_field(comparison->new, new, before->element.name);
        struct subject field = { change_coordinate(comparison, name, before->element.name),
                                 (const void *)after, false };
        if (!compare_presence(comparison, field.coordinate, before, after))
            continue;
        compare_types(comparison, field, field.coordinate, before->type, after->type, false);
        compare_inputs(comparison, field.coordinate, &before->arguments, &after->arguments);
    }
    compare_inputs(comparison, name, &old->input_fields, &new->input_fields);
    VEC_EACH (value, old->enum_values)
        (void)compare_presence(comparison, change_coordinate(comparison, name, value->name), value,
                               schema_find_enum_value(comparison->new, new, value->name));
    VEC_EACH (value, new->enum_values)
        if (is_visible(value) && !is_visible(schema_find_enum_value(comparison->old, old, value->name)))
            add(comparison, CHANGE_DANGEROUS,
                (struct subject){ change_coordinate(comparison, name, value->name), value, false }, name,
                "was added.");
    if (type_is_abstract(old))
        compare_members(comparison, old, new);
}

static void compare_directive(struct comparison *comparison, const struct schema_directive *old)
{
    const struct schema_directive *new = schema_find_directive(comparison->new, old->element.name);
    struct subject subject = { arena_format(comparison->arena, "@%s", old->element.name.ptr),
                               (const void *)new, false };
    uint32_t in_operations = old->locations & EXECUTABLE_LOCATIONS;
    if (old->is_built_in || !in_operations || !compare_presence(comparison, subject.coordinate, old, new))
        return;
    if ((in_operations & ~new->locations) || (old->is_repeatable && !new->is_repeatable))
        add(comparison, CHANGE_BREAKING, subject, subject.coordinate,
            "can no longer stand wherever it could.");
    compare_inputs(comparison, subject.coordinate, &old->arguments, &new->arguments);
}

static void note_deprecations(struct comparison *comparison, const struct schema_type *type)
{
    VEC_EACH (field, type->fields) {
        note_deprecation(comparison, type->element.name, &field->element);
        VEC_EACH (argument, field->arguments)
            note_deprecation(comparison,
                             change_coordinate(comparison, type->element.name, field->element.name),
                             &argument->element);
    }
}

void changes_find(struct comparison *comparison)
{
    VEC_EACH (old, comparison->old->types) {
        const struct schema_type *new = schema_find_type(comparison->new, old->element.name);
        if (!old->is_built_in && compare_presence(comparison, old->element.name, old, new))
            compare_type(comparison, old, new);
    }
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++) {
        const struct schema_type *old = comparison->old->roots[kind], *new = comparison->new->roots[kind];
        if (old && is_visible(schema_find_type(comparison->new, old->element.name)) &&
            !(new &&str_equal(new->element.name, old->element.name)))
            add(comparison, CHANGE_BREAKING, (struct subject){ old->element.name, &old->element, true },
                old->element.name, "is no longer the %s type.", keyword_of_operation(kind).ptr);
    }
    VEC_EACH (directive, comparison->old->directives)
        compare_directive(comparison, directive);
    VEC_EACH (type, comparison->new->types)
        note_deprecations(comparison, type);
}

void changes_find_missing(struct comparison *comparison, const struct usage_report *report)
{
    struct map present = { 0 };
    const schema_members members = schema_list_members(comparison->new, comparison->arena);
    VEC_EACH (member, members)
        (void)map_add(&present, comparison->arena, NULL, member.coordinate);
    VEC_EACH (coordinate, report->coordinates) {
        struct buffer name = buffer_in(comparison->arena);
        json_write_escaped(&name, coordinate->text);
        if (coordinate->source_count > 0 && !map_get(&present, NULL, coordinate->text))
            add(comparison, CHANGE_BREAKING,
                (struct subject){ buffer_need(&name), &(struct schema_element){ .offset = 0 }, false },
                coordinate->text, "was removed.");
    }
    VEC_EACH (type, comparison->new->types)
        note_deprecations(comparison, type);
}

/* Writing. */

static void write_text(struct buffer *out, const char *place, const char *severity, struct change change,
                       change_users affected, bool has_operations)
{
    buffer_format(out, "%s: %s: ", place, severity);
    utf8_write_printable(out, change.message);
    buffer_append_char(out, '\n');
    if (has_operations && affected.count == 0)
        buffer_append(out, STR("  No operation uses it.\n"));
    for (uint32_t i = 0; i < affected.count && i < MAX_LISTED_USERS; i++) {
        /* Clients name themselves, and control characters would act on the terminal. */
        buffer_append(out, STR("  Used by "));
        utf8_write_printable(out, affected.items[i]);
        buffer_append_char(out, '\n');
    }
    if (affected.count > MAX_LISTED_USERS)
        buffer_format(out, "  And by %u more.\n", affected.count - MAX_LISTED_USERS);
}

static void write_json(struct buffer *out, const char *place, const char *severity, struct change change,
                       change_users affected)
{
    buffer_format(out, "{\"severity\":\"%s\",\"coordinate\":\"%.*s\",\"message\":", severity,
                  STR_ARG(change.coordinate));
    json_write_string(out, change.message);
    buffer_append(out, STR(",\"at\":"));
    json_write_string(out, str_from(place));
    buffer_append(out, STR(",\"usedBy\":["));
    VEC_EACH (user, affected) {
        buffer_append(out, user_index > 0 ? STR(",") : STR(""));
        json_write_string(out, user);
    }
    buffer_append(out, STR("]}"));
}

bool changes_write(struct comparison *comparison, const struct input_file *old, const struct input_file *new,
                   bool is_json, struct buffer *out)
{
    static const char *const severities[] = { "breaking", "dangerous", "deprecated" };
    uint32_t written = 0, failing = 0;
    buffer_append(out, is_json ? STR("{\"changes\":[") : STR(""));
    for (enum change_severity severity = 0; severity <= CHANGE_DEPRECATED; severity++) {
        VEC_EACH (change, comparison->changes) {
            const change_users *found =
                map_get(&comparison->users, severity == CHANGE_DEPRECATED ? comparison->new : comparison->old,
                        change.touches);
            if (change.severity != severity || (severity == CHANGE_DEPRECATED && !found))
                continue;
            char place[INPUT_PLACE_BYTES];
            input_file_locate(change.is_removal ? old : new, change.offset, place);
            failing += severity == CHANGE_BREAKING && (found || !comparison->has_operations);
            buffer_append(out, is_json && written++ > 0 ? STR(",") : STR(""));
            if (is_json)
                write_json(out, place, severities[severity], change, found ? *found : (change_users){ 0 });
            else
                write_text(out, place, severities[severity], change, found ? *found : (change_users){ 0 },
                           comparison->has_operations);
        }
    }
    if (is_json)
        buffer_format(out, "],\"failing\":%u}\n", failing);
    else if (failing > 0)
        buffer_format(out, "%u breaking change%s%s.\n", failing, failing == 1 ? "" : "s",
                      comparison->has_operations ? " in use" : "");
    return failing == 0;
}
