/* Walks the API schema breadth first, and keeps with each step the positions that a plan could be at. A field
 * that none of them resolves is an error, and the steps that led there are its example. */
#include "composer/model.h"
#include "composer/reach.h"

enum { MAX_EXAMPLE_DEPTH = 4, MAX_REASONS = 4 };

#define UNSATISFIABLE "SATISFIABILITY_ERROR"

typedef VEC(uint32_t) facts;

/* The objects that some path of fields leads to. */
struct visit {
    const struct visit *from;
    const struct schema_field *field; /* that leads here; NULL at a root, and after a type condition */
    const struct schema_type *type;
    positions at;
    /* Two numbers for each override label, of which one says how the path has set it. Then one for each
     * context argument that the path can fill. */
    facts facts;
    struct visit *earlier; /* of the same type */
};

struct failure {
    const struct visit *visit;
    const struct schema_field *field; /* NULL if the objects' type cannot be learnt, or does not agree */
    const struct schema_type *object;
};

/* Fields of one type that fail for the same reasons make one error. */
struct cause {
    struct compose_problem *problem;
    parts further_fields;
};

struct search {
    struct composer *composer;
    struct arena *arena;
    const struct schema *schema;
    struct reach reach;
    VEC(const struct join_context_argument *) context_arguments;
    struct map latest;               /* by type, its visits */
    VEC(struct map_entry *) history; /* of those, one for each visit that was added */
    VEC(struct visit *) queue;
    VEC(struct failure) failures;
    resolutions found;
    struct map reported;
    VEC(struct cause *) causes;
};

static bool has_fact(facts known, uint32_t fact)
{
    guard_spend(1 + known.count / 4);
    VEC_EACH (each, known)
        if (each == fact)
            return true;
    return false;
}

static facts with_fact(struct search *search, facts known, uint32_t fact)
{
    if (has_fact(known, fact))
        return known;
    facts more = { 0 };
    VEC_EACH (each, known)
        VEC_PUSH(search->arena, more, each);
    VEC_PUSH(search->arena, more, fact);
    return more;
}

static uint32_t label_fact(const struct override_label *label, bool is_on)
{
    return 2 * label->index + is_on;
}

static uint32_t context_fact(const struct search *search, const struct join_context_argument *argument)
{
    uint32_t index = 0;
    while (search->context_arguments.items[index] != argument)
        index++;
    guard_spend(index / 4);
    return 2 * search->schema->labels.count + index;
}

/* Whatever can be planned with fewer positions and facts can be planned with more. */
static bool covers(const struct visit *earlier, const struct visit *visit)
{
    uint32_t matched = 0;
    guard_spend(1);
    if (earlier->at.count > visit->at.count)
        return false;
    guard_spend(visit->at.count / 4);
    VEC_EACH (position, visit->at)
        matched += matched < earlier->at.count && earlier->at.items[matched] == position;
    if (matched < earlier->at.count)
        return false;
    VEC_EACH (fact, earlier->facts)
        if (!has_fact(visit->facts, fact))
            return false;
    return true;
}

/* Adds the visit to one of its type's lists. NULL if an earlier one there covers it. */
static struct visit *remember(struct search *search, struct str list, struct visit visit)
{
    struct map_entry *latest = map_entry(&search->latest, search->arena, visit.type, list);
    visit.earlier = latest->value;
    for (const struct visit *earlier = visit.earlier; earlier; earlier = earlier->earlier)
        if (covers(earlier, &visit))
            return NULL;
    guard_spend(20);
    VEC_PUSH(search->arena, search->history, latest);
    return latest->value = ARENA_COPY(search->arena, visit);
}

static void enqueue(struct search *search, struct visit visit)
{
    struct visit *kept = remember(search, STR("entered"), visit);
    if (kept)
        VEC_PUSH(search->arena, search->queue, kept);
}

static void fail(struct search *search, struct failure failure)
{
    guard_spend(10);
    VEC_PUSH(search->arena, search->failures, failure);
}

static bool is_allowed(const struct search *search, const struct join_field *join, facts known)
{
    for (uint32_t i = 0; i < join->context_arguments.count; i++)
        if (!has_fact(known, context_fact(search, &join->context_arguments.items[i])))
            return false;
    return !join->label || has_fact(known, label_fact(join->label, join->when_label_is_on));
}

/* Subgraphs that share a field may each be asked for it, so some type must be possible in all of them. */
static bool agree_on_types(const struct visit *visit)
{
    uint32_t abstract = 0;
    const struct position *first = NULL;
    VEC_EACH (position, visit->at) {
        if (position->join->is_interface_object)
            continue;
        first = first ? first : position;
        abstract += type_is_abstract(position->type);
    }
    VEC_EACH (object, visit->type->possible_types) {
        bool is_everywhere = !object->element.hidden;
        guard_spend(visit->at.count);
        VEC_EACH (position, visit->at)
            is_everywhere &= position->join->is_interface_object ||
                             schema_types_contain(&position->join->possible_types, object);
        if (is_everywhere)
            return true;
    }
    if (abstract < 2)
        return true;
    VEC_EACH (position, visit->at) {
        const schema_types *own = &position->join->possible_types, *other = &first->join->possible_types;
        if (!position->join->is_interface_object &&
            (own->count != other->count ||
             (own->count > 0 && memcmp(own->items, other->items, own->count * sizeof(void *)) != 0)))
            return false;
    }
    return true;
}

/* `search->found` has the ways to the field. `below` has the facts that hold beneath it. */
static void follow_field(struct search *search, const struct visit *visit, const struct schema_field *field,
                         facts here, facts below)
{
    struct visit next = { visit, field, field->type.named, .facts = below };
    bool is_composite = type_is_composite(next.type), is_resolved = false;
    VEC_EACH (resolution, search->found) {
        if (!is_allowed(search, resolution.join, here))
            continue;
        struct position *position = is_composite ? reach_below(&search->reach, resolution) : NULL;
        if (position)
            positions_add(&search->reach, &next.at, position);
        is_resolved |= position || !is_composite;
    }
    if (!is_resolved)
        fail(search, (struct failure){ visit, field, NULL });
    else if (next.at.count > 1 && type_is_abstract(next.type) && !agree_on_types(&next))
        fail(search, (struct failure){ ARENA_COPY(search->arena, next), NULL, NULL });
    else if (is_composite)
        enqueue(search, next);
}

static void check_field(struct search *search, const struct visit *visit, const struct schema_field *field,
                        positions at, facts below)
{
    const struct override_label *label = NULL;
    guard_spend(field->joins.count);
    VEC_EACH (join, field->joins)
        label = join->label ? join->label : label;
    search->found.count = 0;
    reach_field(&search->reach, at, field->element.name, &search->found);
    if (!label || has_fact(below, label_fact(label, false)) || has_fact(below, label_fact(label, true))) {
        follow_field(search, visit, field, visit->facts, below);
        return;
    }
    for (int is_on = 0; is_on <= 1; is_on++)
        follow_field(search, visit, field, with_fact(search, visit->facts, label_fact(label, is_on)),
                     with_fact(search, below, label_fact(label, is_on)));
}

static facts facts_below(struct search *search, const struct visit *visit)
{
    facts known = visit->facts;
    VEC_EACH (context, visit->type->contexts) {
        guard_spend(search->context_arguments.count);
        VEC_EACH (argument, search->context_arguments)
            if (str_equal(argument->context, context) &&
                reach_selections(&search->reach, visit->at, visit->type, argument->selection))
                known = with_fact(search, known, context_fact(search, argument));
    }
    return known;
}

static void check_visit(struct search *search, const struct visit *visit)
{
    if (type_is_abstract(visit->type)) {
        VEC_EACH (object, visit->type->possible_types) {
            struct visit next = { visit, NULL, object, .facts = visit->facts };
            if (object->element.hidden || !reach_object(&search->reach, visit->at, object, &next.at))
                continue;
            if (next.at.count > 0)
                enqueue(search, next);
            else
                fail(search, (struct failure){ visit, NULL, object });
        }
        return;
    }
    /* From here on only what keys reach matters, which many visits have in common. */
    struct visit reached = { .type = visit->type,
                             .at = reach_by_keys(&search->reach, visit->at),
                             .facts = visit->facts };
    if (!remember(search, STR("reached"), reached))
        return;
    facts below = facts_below(search, visit);
    VEC_EACH (field, visit->type->fields)
        if (!field->element.hidden)
            check_field(search, visit, field, reached.at, below);
}

static void run_queue(struct search *search)
{
    VEC_EACH (visit, search->queue)
        check_visit(search, visit);
    search->queue.count = 0;
}

/* Examples and reasons. */

static void write_example_value(struct buffer *out, struct type_ref type, uint32_t depth)
{
    static const char *const scalars[] = {
        [SCALAR_CUSTOM] = "\"a\"", [SCALAR_INT] = "1",        [SCALAR_FLOAT] = "1.5",
        [SCALAR_STRING] = "\"a\"", [SCALAR_BOOLEAN] = "true", [SCALAR_ID] = "\"1\""
    };
    guard_spend(10);
    if (type.list_depth > 0) {
        buffer_append(out, STR("[]"));
    } else if (type.named->kind == TYPE_SCALAR) {
        buffer_append(out, str_from(scalars[type.named->scalar]));
    } else if (type.named->kind == TYPE_ENUM) {
        uint32_t i = 0;
        while (type.named->enum_values.items[i]->hidden)
            i++;
        buffer_append(out, type.named->enum_values.items[i]->name);
    } else {
        uint32_t count = 0;
        buffer_append_char(out, '{');
        VEC_EACH (field, type.named->input_fields) {
            bool is_needed = type.named->is_one_of
                                 ? count == 0
                                 : type_ref_is_non_null(field->type) && !field->default_value;
            if (!is_needed || field->element.hidden || depth == MAX_EXAMPLE_DEPTH)
                continue;
            buffer_format(out, "%s%s: ", count++ > 0 ? ", " : "", field->element.name.ptr);
            write_example_value(out, field->type, depth + 1);
        }
        buffer_append_char(out, '}');
    }
}

static void write_example_field(struct buffer *out, const struct schema_field *field)
{
    uint32_t count = 0;
    buffer_format(out, " %s", field->element.name.ptr);
    VEC_EACH (argument, field->arguments) {
        if (!type_ref_is_non_null(argument->type) || argument->default_value)
            continue;
        buffer_format(out, "%s%s: ", count++ > 0 ? ", " : "(", argument->element.name.ptr);
        write_example_value(out, argument->type, 0);
    }
    if (count > 0)
        buffer_append_char(out, ')');
}

static struct str write_example(struct search *search, struct failure failure)
{
    struct buffer out = buffer_in(search->arena);
    VEC(const struct visit *) path = { 0 };
    for (const struct visit *visit = failure.visit; visit; visit = visit->from)
        VEC_PUSH(search->arena, path, visit);
    guard_spend(20 * (int64_t)path.count);
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (search->schema->roots[kind] == path.items[path.count - 1]->type)
            buffer_append(&out, keyword_of_operation(kind));
    for (uint32_t i = path.count; i-- > 0;) {
        if (path.items[i]->field)
            write_example_field(&out, path.items[i]->field);
        else if (path.items[i]->from)
            buffer_format(&out, " ... on %s", path.items[i]->type->element.name.ptr);
        buffer_append(&out, STR(" {"));
    }
    if (failure.field)
        write_example_field(&out, failure.field);
    if (!failure.field || type_is_composite(failure.field->type.named))
        buffer_append(&out, failure.field ? STR(" { __typename }") : STR(" __typename"));
    for (uint32_t i = 0; i < path.count; i++)
        buffer_append(&out, STR(" }"));
    return arena_copy(&search->composer->result->arena, buffer_need(&out));
}

static const char *name_of(const struct search *search, uint32_t subgraph)
{
    return search->schema->subgraphs.items[subgraph]->name.ptr;
}

/* For the type itself if `field` is NULL. */
static struct part *merged_part(const struct search *search, const struct schema_type *type,
                                const struct schema_field *field)
{
    struct part *merged = sdl_type(&search->composer->supergraph, type->element.name);
    return field ? part_member(merged, field->element.name) : merged;
}

/* The subgraph's own part for the type, or for one of its fields. Subgraphs are in the same order here. */
static struct part *part_in(const struct search *search, uint32_t subgraph, const struct schema_type *type,
                            const struct schema_field *field)
{
    const struct part *merged = merged_part(search, type, field);
    VEC_EACH (source, merged->sources)
        if (source->home == search->composer->subgraphs.items[subgraph])
            return source;
    return NULL;
}

struct reason {
    const char *text, *fix;
};

static const char *say_set(struct search *search, const struct part *holder, enum known known)
{
    const struct use *use = holder ? part_use(holder, known) : NULL;
    return say_value(search->composer, use ? use_argument(use, "fields") : NULL);
}

static struct reason explain_missing_key(struct search *search, const struct part *type, const char *from)
{
    struct composer *composer = search->composer;
    const char *name = type->name.ptr, *subgraph = type->home->name;
    const struct part *key = type->home->known[KNOWN_KEY];
    if (part_has_resolvable_key(type))
        return (
            struct reason){ say(composer, "subgraph \"%s\" needs the key %s, which cannot be had from \"%s\"",
                                subgraph, say_set(search, type, KNOWN_KEY), from),
                            say(composer,
                                "Let \"%s\" resolve that key's fields, or give \"%s\" in \"%s\" a @key whose "
                                "fields \"%s\" has.",
                                from, name, subgraph, from) };
    if (part_has(type, KNOWN_KEY))
        return (
            struct reason){ say(composer, "subgraph \"%s\" has no resolvable key for \"%s\"", subgraph, name),
                            "Remove resolvable: false from that key, and resolve references there." };
    bool is_unprinted = key && key->home == type->home && !key->is_used;
    return (struct reason){
        say(composer, "subgraph \"%s\" has no @key on \"%s\"", subgraph, name),
        is_unprinted
            ? say(composer,
                  "\"%s\" defines @key, but uses it nowhere. graphql-perl's to_doc prints no applied "
                  "directives: serve the schema's own text, or append \"extend type %s @key(fields: ...)\".",
                  subgraph, name)
            : say(composer,
                  "Give \"%s\" a @key in \"%s\" and resolve references there (with the apollo-federation "
                  "gem, \"key fields: :id\" and resolve_references). If it is a value, give it the same "
                  "fields in every subgraph.",
                  name, subgraph)
    };
}

static struct reason explain(struct search *search, const struct visit *visit,
                             const struct schema_field *field, const struct join_field *join)
{
    struct composer *composer = search->composer;
    const char *subgraph = name_of(search, join->subgraph);
    const struct part *own = part_in(search, join->subgraph, field->parent, field);
    const struct position *position = NULL;
    positions reached = reach_by_keys(&search->reach, visit->at);
    VEC_EACH (each, reached)
        position = each->type == field->parent && each->join->subgraph == join->subgraph ? each : position;
    if (!position)
        return explain_missing_key(search, own->parent, name_of(search, visit->at.items[0]->join->subgraph));
    if (join->context_arguments.count > 0)
        return (struct reason){
            say(composer, "subgraph \"%s\" needs a context that nothing above it can fill", subgraph),
            "Return this type only below one that sets the context."
        };
    if (join->requires_fields && !position->can_return)
        return (struct reason){
            say(composer, "subgraph \"%s\" has no key by which to be sent what it requires", subgraph),
            "Give the type a @key there, of fields that are not @external."
        };
    if (join->requires_fields)
        return (struct reason){
            say(composer, "subgraph \"%s\" requires %s, which cannot be fetched first", subgraph,
                say_set(search, own, KNOWN_REQUIRES)),
            "Let a subgraph that a key leads to resolve those fields, without a circle of @requires "
            "and without an override label."
        };
    if (!join->label)
        return (struct reason){ say(composer, "subgraph \"%s\" has no field of its type left", subgraph),
                                "Keep one field of that type there, or override this field too." };
    return (struct reason){
        say(composer, "subgraph \"%s\" resolves it only on one side of its override label", subgraph),
        "Make both subgraphs reachable by a @key."
    };
}

/* NULL if it joins an earlier error. */
static struct compose_problem *report_field(struct search *search, const struct visit *visit,
                                            const struct schema_field *field)
{
    struct composer *composer = search->composer;
    struct buffer reasons = buffer_in(search->arena);
    const char *fix = "Let some subgraph resolve it.";
    parts places = { 0 };
    const schema_types *interfaces = &field->parent->interface_objects;
    for (uint32_t i = 0; i <= interfaces->count; i++) {
        const struct schema_field *own =
            i == 0 ? field : schema_find_field(search->schema, interfaces->items[i - 1], field->element.name);
        for (uint32_t j = 0; own && j < own->joins.count && places.count < MAX_REASONS; j++) {
            const struct join_field *join = own->joins.items[j];
            if (join->is_external ||
                (i > 0 && !schema_type_join(own->parent, join->subgraph)->is_interface_object))
                continue;
            struct reason reason = explain(search, visit, own, join);
            buffer_format(&reasons, "%s%s", places.count > 0 ? "; " : ": ", reason.text);
            fix = places.count > 0 ? fix : reason.fix;
            VEC_PUSH(search->arena, places, part_in(search, join->subgraph, own->parent, own));
        }
    }
    const struct position *origin = visit->at.items[0];
    struct map_entry *entry =
        map_entry(&search->reported, search->arena, visit, str_from(say_buffer(&reasons)));
    struct cause *cause = entry->value;
    if (cause) {
        VEC_PUSH(search->arena, cause->further_fields, merged_part(search, field->parent, field));
        return NULL;
    }
    struct compose_problem *problem = report(
        composer, UNSATISFIABLE, NULL, "\"%s.%s\" cannot be fetched for objects from subgraph \"%s\"%s.\n%s",
        field->parent->element.name.ptr, field->element.name.ptr, name_of(search, origin->join->subgraph),
        say_buffer(&reasons), fix);
    VEC_EACH (place, places)
        report_also(composer, problem, place);
    report_also(composer, problem, part_in(search, origin->join->subgraph, origin->type, NULL));
    entry->value = ARENA_COPY(search->arena, (struct cause){ .problem = problem });
    VEC_PUSH(search->arena, search->causes, entry->value);
    return problem;
}

static void report_failure(struct search *search, struct failure failure)
{
    struct composer *composer = search->composer;
    const struct visit *visit = failure.visit;
    const struct position *origin = visit->at.items[0];
    const void *subject = failure.field    ? (const void *)failure.field
                          : failure.object ? (const void *)origin
                                           : visit->field;
    if (!map_add(&search->reported, search->arena, subject, failure.field ? STR("") : STR("types")))
        return;
    struct compose_problem *problem;
    if (failure.field) {
        problem = report_field(search, visit, failure.field);
    } else if (failure.object) {
        problem = report(
            composer, UNSATISFIABLE, part_in(search, origin->join->subgraph, origin->type, NULL),
            "Subgraph \"%s\" returns \"%s\" as an @interfaceObject, and no subgraph can be asked which "
            "type such an object has.\nGive the interface a resolvable @key that \"%s\" can fill.",
            name_of(search, origin->join->subgraph), origin->type->element.name.ptr,
            name_of(search, origin->join->subgraph));
    } else {
        const struct part *field = merged_part(search, visit->field->parent, visit->field);
        problem = report(
            composer, "SHAREABLE_HAS_MISMATCHED_RUNTIME_TYPES", field,
            "The subgraphs that share \"%s\" have no type of \"%s\" in common, so they cannot give the same "
            "answer.\nGive it the same members in each, or keep the field in one subgraph.",
            say_part(composer, field), visit->type->element.name.ptr);
    }
    if (problem && problem->code)
        problem->operation = write_example(search, failure);
}

/* A mutation must run once, so one subgraph alone has to serve all that is selected below it. */
static void check_shared_mutation(struct search *search, const struct visit *root,
                                  const struct schema_field *field)
{
    uint32_t before = search->failures.count, kept = before;
    VEC_EACH (position, root->at) {
        const struct join_field *join = schema_field_join(field, position->join->subgraph);
        if (!join || join->is_external)
            continue;
        uint32_t visits = search->history.count;
        check_field(search, root, field, (positions){ &position, 1, 1 }, facts_below(search, root));
        run_queue(search);
        if (search->failures.count == kept) {
            kept = before;
            break;
        }
        kept = kept == before ? search->failures.count : kept;
        search->failures.count = kept;
        /* The visits of a failed attempt vouch for nothing. */
        while (search->history.count > visits) {
            struct map_entry *latest = search->history.items[--search->history.count];
            latest->value = ((struct visit *)latest->value)->earlier;
        }
    }
    search->failures.count = kept;
}

static void check_root(struct search *search, enum operation_kind kind)
{
    const struct schema_type *type = search->schema->roots[kind];
    struct visit *root = ARENA_COPY(search->arena, (struct visit){ .type = type });
    VEC_EACH (join, type->joins)
        positions_add(&search->reach, &root->at, reach_root(&search->reach, type, join->subgraph));
    facts below = facts_below(search, root);
    VEC_EACH (field, type->fields) {
        uint32_t resolving = 0;
        VEC_EACH (join, field->joins)
            resolving += !join->is_external && !join->label;
        if (field->element.hidden)
            continue;
        if (kind == OPERATION_MUTATION && resolving > 1) {
            run_queue(search);
            check_shared_mutation(search, root, field);
        } else {
            check_field(search, root, field, root->at, below);
        }
    }
    run_queue(search);
}

void satisfiability_check(struct composer *composer)
{
    const struct schema *schema = composer->schema;
    struct search search = { composer, composer->arena, schema,
                             .reach = { composer->arena, .schema = schema } };
    VEC_EACH (type, schema->types)
        VEC_EACH (field, type->fields)
            VEC_EACH (join, field->joins)
                for (uint32_t i = 0; i < join->context_arguments.count; i++)
                    VEC_PUSH(search.arena, search.context_arguments, &join->context_arguments.items[i]);
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (schema->roots[kind])
            check_root(&search, kind);
    VEC_EACH (failure, search.failures)
        report_failure(&search, failure);
    VEC_EACH (cause, search.causes)
        if (cause->further_fields.count > 0)
            cause->problem->message =
                arena_format(&composer->result->arena, "%.*s The same holds for %s.",
                             STR_ARG(cause->problem->message), say_names(composer, cause->further_fields));
}
