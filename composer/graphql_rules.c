/* The specification's rules for type systems. A subgraph passes them, and so does the supergraph, since
 * merging valid schemas can make an invalid one. */
#include "composer/model.h"

#include "schema/coercion.h"

#define INVALID "INVALID_GRAPHQL"

static const char *find_flaw(struct composer *composer, struct ast_value *value, struct part_type type);

const char *graphql_rules_arguments(struct composer *composer, const struct part *holder, ast_arguments given)
{
    VEC_EACH (pair, given) {
        const struct part *input = part_member(holder, pair.name.text);
        if (!input)
            return say(composer, "\"%s\" has no \"%.*s\".%s", say_part(composer, holder),
                       STR_ARG(pair.name.text),
                       holder->known == KNOWN_OVERRIDE && str_equal(pair.name.text, STR("label"))
                           ? " That came with Federation 2.7."
                           : say_nearest(composer, pair.name.text, holder->members));
        if (ast_find(&given, pair.name.text) != pair.value)
            return say(composer, "\"%s\" is given twice.", input->name.ptr);
        const char *flaw = find_flaw(composer, pair.value, input->type);
        if (flaw)
            return flaw;
    }
    /* Other composers let an object omit a required field. The router leaves such a default to the subgraph.
     */
    if (holder->kind == PART_INPUT_OBJECT)
        return NULL;
    guard_spend(holder->members.count);
    VEC_EACH (input, holder->members)
        if (part_is_required(input) && !part_has(input, KNOWN_FROM_CONTEXT) && !ast_find(&given, input->name))
            return say(composer, "\"%s\" is required, but is missing.", say_part(composer, input));
    return NULL;
}

/* Other composers read a value before they know its type, so they take "RED" for RED, and 1.0 for 1. */
static bool respell(struct composer *composer, struct ast_value *value, const struct part *type)
{
    bool is_word = value->kind == AST_STRING || value->kind == AST_ENUM;
    if (type->kind == PART_ENUM) {
        if (!is_word || !(type->is_internal || part_member(type, value->text)))
            return false;
        value->kind = AST_ENUM;
        return true;
    }
    if (is_word && (type->scalar == SCALAR_STRING || type->scalar == SCALAR_ID))
        value->kind = AST_STRING;
    if (value->kind == AST_FLOAT && type->scalar == SCALAR_INT && number_is_int(value->text)) {
        struct buffer digits = buffer_in(composer->arena);
        number_write_integer(&digits, value->text);
        *value = (struct ast_value){ AST_INT, value->offset, .text = buffer_need(&digits) };
    }
    return type->kind == PART_SCALAR && scalar_accepts_literal(type->scalar, value) &&
           !ast_has_variable(value);
}

static const char *find_flaw(struct composer *composer, struct ast_value *value, struct part_type type)
{
    guard_spend(2);
    if (value->kind == AST_NULL) {
        if (!(type.non_null & 1))
            return NULL;
    } else if (type.list_depth > 0) {
        if (value->kind != AST_LIST)
            return find_flaw(composer, value, part_type_item(type));
        const char *flaw = NULL;
        for (uint32_t i = 0; !flaw && i < value->items.count; i++)
            flaw = find_flaw(composer, value->items.items[i], part_type_item(type));
        return flaw;
    } else if (type.named->kind == PART_INPUT_OBJECT && value->kind == AST_OBJECT) {
        return graphql_rules_arguments(composer, type.named, value->fields);
    } else if (respell(composer, value, type.named)) {
        return NULL;
    }
    return say(composer, "%s is not a value of type %s.%s", say_value(composer, value),
               say_type(composer, type),
               type.named->kind == PART_ENUM ? say_nearest(composer, value->text, type.named->members) : "");
}

static void report_use(struct composer *composer, const struct part *part, const struct use *use,
                       const char *flaw, const char *fix)
{
    const char *message =
        say(composer, "@%s on \"%s\" %s\n%s", use->definition->name.ptr, say_part(composer, part), flaw, fix);
    if (part->home->source)
        report_at(composer, INVALID, part->home, use->offset, "%s", message);
    else
        report(composer, INVALID, part, "%s", message);
}

static void check_uses(struct composer *composer, const struct part *part)
{
    VEC_EACH (use, part->uses) {
        const struct part *definition = use->definition;
        if (!part->home->source && definition->known)
            continue;
        if (!(definition->locations >> part->kind & 1))
            report_use(composer, part, use, say(composer, "cannot stand on %s.", say_kind(part)),
                       "Remove it.");
        for (uint32_t i = 0; !definition->is_repeatable && i < use_index; i++) {
            guard_spend(1);
            if (part->uses.items[i]->definition == definition) {
                report_use(composer, part, use, "is not repeatable.", "Keep only one.");
                break;
            }
        }
        const char *flaw = graphql_rules_arguments(composer, definition, use->arguments);
        if (flaw)
            report_use(composer, part, use, say(composer, "is wrong: %s", flaw), "Correct its arguments.");
    }
}

static void check_typed(struct composer *composer, struct part *part)
{
    const struct part *named = part->type.named;
    bool is_input = part->kind != PART_FIELD;
    if (is_input ? part_is_composite(named) : named->kind == PART_INPUT_OBJECT) {
        report(composer, INVALID, part, "\"%s\" is %s, so its type cannot be \"%s\", which is %s.\nUse %s.",
               say_part(composer, part), say_kind(part), named->name.ptr, say_kind(named),
               is_input ? "a scalar, an enum or an input type" : "an output type");
        return;
    }
    const char *flaw = part->default_value ? find_flaw(composer, part->default_value, part->type) : NULL;
    if (flaw)
        report(composer, INVALID, part, "The default of \"%s\" is wrong%s: %s\nChange the default.",
               say_part(composer, part), part->home->source ? "" : " once the subgraphs are merged", flaw);
    if (is_input && part_is_required(part) && part_has(part, KNOWN_DEPRECATED))
        report(composer, INVALID, part,
               "\"%s\" is required, so it cannot be deprecated.\nMake it nullable, or give it a default.",
               say_part(composer, part));
}

static void check_implementing_field(struct composer *composer, const struct part *field,
                                     const struct part *implemented)
{
    const char *breach = NULL;
    if (!part_type_fits(composer, field->type, implemented->type))
        breach = say(composer, "its type %s does not fit %s", say_type(composer, field->type),
                     say_type(composer, implemented->type));
    VEC_EACH (expected, implemented->members) {
        const struct part *argument = part_member(field, expected->name);
        if (!argument || !part_type_equal(argument->type, expected->type))
            breach = say(composer, "it needs the argument \"%s: %s\"", expected->name.ptr,
                         say_type(composer, expected->type));
    }
    VEC_EACH (argument, field->members)
        if (part_is_required(argument) && !part_member(implemented, argument->name))
            breach = say(composer, "it requires the further argument \"%s\"", argument->name.ptr);
    if (breach)
        report_also(
            composer,
            report(composer, INVALID, field, "%s\"%s\" does not implement \"%s\": %s.\nMake the two agree%s.",
                   field->home->source ? "" : "Once merged, ", say_part(composer, field),
                   say_part(composer, implemented), breach, field->home->source ? "" : " in every subgraph"),
            implemented);
}

static void check_implementation(struct composer *composer, const struct part *type,
                                 const struct part *interface)
{
    VEC_EACH (inherited, interface->types)
        if (!part_belongs_to(composer, type, inherited))
            report(composer, INVALID, type,
                   "\"%s\" implements \"%s\", but not that one's interface \"%s\".\nAdd \"%s\" to its "
                   "interfaces.",
                   type->name.ptr, interface->name.ptr, inherited->name.ptr, inherited->name.ptr);
    VEC_EACH (implemented, interface->members) {
        const struct part *field = part_member(type, implemented->name);
        if (field)
            check_implementing_field(composer, field, implemented);
        else
            report_also(
                composer,
                report(composer, type->home->source ? INVALID : "INTERFACE_FIELD_NO_IMPLEM", type,
                       "\"%s\" implements \"%s\", but %s its field \"%s\".\nAdd the field to \"%s\", or take "
                       "it off the interface.",
                       type->name.ptr, interface->name.ptr,
                       type->home->source ? "lacks" : "no subgraph gives it", implemented->name.ptr,
                       type->name.ptr),
                implemented);
    }
}

static void check_part(struct composer *composer, struct part *part)
{
    check_uses(composer, part);
    if (part->type.named)
        check_typed(composer, part);
    if (part->parent || part->kind == PART_SCHEMA || part->kind == PART_DIRECTIVE ||
        part->kind == PART_SCALAR)
        return;
    /* Federation gives every subgraph's query type a field. */
    if ((part->kind == PART_UNION ? part->types : part->members).count == 0 &&
        part != part->home->roots[OPERATION_QUERY])
        report(composer, INVALID, part, "\"%s\" is empty.\nGive it a member, or remove it.", part->name.ptr);
    if (part->kind != PART_UNION)
        VEC_EACH (interface, part->types)
            check_implementation(composer, part, interface);
}

static struct part *required_input_object(const struct part *field)
{
    bool is_required = field->kind == PART_INPUT_FIELD && field->type.list_depth == 0 && field->type.non_null;
    return is_required && field->type.named->kind == PART_INPUT_OBJECT ? field->type.named : NULL;
}

/* Peels off the types that nothing left requires. What remains is in a circle, or below one. */
static void check_input_cycles(struct composer *composer, struct sdl *sdl)
{
    parts peeled = { 0 };
    VEC_EACH (type, sdl->types)
        VEC_EACH (field, type->members)
            if (required_input_object(field))
                field->type.named->count++;
    VEC_EACH (type, sdl->types)
        if (type->kind == PART_INPUT_OBJECT && type->count == 0)
            VEC_PUSH(composer->arena, peeled, type);
    VEC_EACH (type, peeled)
        VEC_EACH (field, type->members)
            if (required_input_object(field) && --field->type.named->count == 0)
                VEC_PUSH(composer->arena, peeled, field->type.named);
    VEC_EACH (type, sdl->types)
        VEC_EACH (field, type->members)
            if (type->count > 0 && required_input_object(field))
                report(
                    composer, INVALID, field,
                    "\"%s\" is in or below a circle of non-null input fields, which no value can fill.\nMake "
                    "one field of the circle nullable.",
                    say_part(composer, field));
}

void graphql_rules_check(struct composer *composer, struct sdl *sdl)
{
    sdl_walk(composer, sdl, check_part);
    check_input_cycles(composer, sdl);
}
