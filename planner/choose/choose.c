/* Chooses a route for every leaf, so that all goals are met by the phase's least depth with few requests.
 *
 * The fewest requests is a set cover, so this is greedy: leaves without a choice go first, and each later one
 * takes the route that adds least to what is already open. */
#include "planner/passes.h"

/* Only their order of size matters: a request outweighs any amount of text in one. */
enum {
    COST_NESTED = 1,
    COST_PART = 2,
    COST_REPEATED_NESTED = 3,    /* another subgraph fetches the same object too */
    COST_MERGEABLE_REQUEST = 48, /* it may be able to join the subgraph's request of another step */
    COST_REQUEST = 64,
};

enum { MAX_OTHER_KEYS = 3 };

/* An estimate looks back at least this many levels of the response and as many steps, but less than twice
 * that, so that a choice costs no more in a deep operation than in a shallow one. */
enum { HORIZON = 5 };

enum urgency {
    URGENCY_ONE_SUBGRAPH,
    URGENCY_ONE_QUICKEST,
    URGENCY_FREE,
    URGENCY_PRESENCE, /* nearly always met along the way */
    URGENCY_COUNT,
};

struct estimate {
    int cost;
    int step;
    uint32_t reach; /* of the part that it would open */
};

/* An estimate, valid until a subquery is opened at or above its node. */
struct cache {
    uint32_t epoch;
    int deadline;
    struct estimate estimate;
    struct cache *next;
};

struct demand {
    struct field *field;
    int deadline;
};

struct chooser {
    struct planner *planner;
    uint32_t epochs[2 * HORIZON + 1]; /* of the estimates at each depth from the horizon on */
    uint32_t track;                   /* of the demand in hand */
    int least_depth, least_deadline;  /* the horizon of the choice in hand */
    VEC(struct demand) demands[URGENCY_COUNT];
    int last_step;
    bool **requests; /* by subgraph and step: whether it has entities asked of it; NULL if never */
};

static const struct estimate impossible = { NEVER, NEVER, 0 };

static bool is_better(struct estimate a, struct estimate b)
{
    if (a.cost != b.cost)
        return a.cost < b.cost;
    return a.step != b.step ? a.step < b.step : a.reach > b.reach;
}

/* Things that are needed together mostly come together, so their costs do not add up. */
static struct estimate both(struct estimate a, struct estimate b)
{
    return (struct estimate){ step_max(a.cost, b.cost), step_max(a.step, b.step),
                              a.reach > b.reach ? a.reach : b.reach };
}

static struct estimate plus(struct estimate estimate, int cost)
{
    estimate.cost = step_min(estimate.cost + cost, NEVER);
    return estimate;
}

/* The last serves all that lie deeper. */
static uint32_t *epoch_at(struct chooser *chooser, uint32_t depth)
{
    return &chooser->epochs[step_min(step_max((int)depth - chooser->least_depth, 0), 2 * HORIZON)];
}

static void forget_from(struct chooser *chooser, uint32_t depth)
{
    uint32_t epoch = ++chooser->planner->mark;
    for (uint32_t *at = epoch_at(chooser, depth); at < chooser->epochs + COUNT_OF(chooser->epochs); at++)
        *at = epoch;
}

/* The estimate for the deadline; or else room for it, whose cost is negative. */
static struct estimate *recall(struct chooser *chooser, struct cache **caches, const struct node *node,
                               int deadline)
{
    uint32_t epoch = *epoch_at(chooser, node->depth);
    /* The valid ones come first. */
    for (; *caches && (*caches)->epoch == epoch; caches = &(*caches)->next)
        if ((*caches)->deadline == deadline)
            return &(*caches)->estimate;
    struct cache *cache = *caches = *caches ? *caches : ARENA_NEW(chooser->planner->arena, struct cache);
    *cache = (struct cache){ epoch, deadline, { .cost = -1 }, cache->next };
    return &cache->estimate;
}

static int request_cost(const struct chooser *chooser, const struct source *source, int step)
{
    const bool *steps = chooser->requests[source->subgraph];
    if (source->kind == SOURCE_ROOT || !steps)
        return COST_REQUEST;
    return step <= chooser->last_step && steps[step] ? 0 : COST_MERGEABLE_REQUEST;
}

/* A deferred field that cannot be asked for apart goes with its object, and a mutation runs only once. */
static bool is_on_track(const struct chooser *chooser, const struct subquery *subquery)
{
    const struct source *source = subquery->source;
    return subquery->track == chooser->track ||
           (subquery->track < chooser->track &&
            (source->kind == SOURCE_PARENT ||
             source->local_type == chooser->planner->schema->roots[OPERATION_MUTATION]));
}

/* The earliest open subquery that can take the route in time. */
static inline struct subquery *find_subquery(const struct chooser *chooser, const struct route *route,
                                             int deadline)
{
    struct subquery *best = NULL;
    VEC_EACH (subquery, route->source->subqueries)
        if (subquery->step >= route->step && subquery->step <= deadline &&
            subquery->has_contexts == (route->contexts.count > 0) && (!best || subquery->step < best->step) &&
            is_on_track(chooser, subquery))
            best = subquery;
    return best;
}

static struct estimate estimate_route(struct chooser *chooser, const struct route *route, int deadline);

static int nested_cost(const struct node *node)
{
    return node->is_selected ? COST_REPEATED_NESTED : COST_NESTED;
}

/* No new subquery at the source costs less. */
static int least_cost(const struct chooser *chooser, const struct source *source)
{
    if (source->kind == SOURCE_PARENT)
        return nested_cost(source->node);
    return source->kind == SOURCE_ENTITIES && chooser->requests[source->subgraph] ? COST_PART
                                                                                  : COST_PART + COST_REQUEST;
}

static inline void weigh(struct chooser *chooser, struct route *route, int deadline, struct route **best,
                         struct estimate *estimate)
{
    struct estimate candidate = estimate_route(chooser, route, deadline);
    if (!*best || is_better(candidate, *estimate)) {
        *best = route;
        *estimate = candidate;
    }
}

/* Among the routes to `child`, or among all if that is NULL. Those in use go first: they are quick to judge,
 * and hard to beat. */
static struct route *best_route(struct chooser *chooser, const struct field *field,
                                const struct source *child, int deadline, struct estimate *estimate)
{
    struct route *best = NULL;
    *estimate = impossible;
    guard_spend(1 + field->routes.count);
    bool has_unused = false;
    VEC_EACH (route, field->routes) {
        if ((child && route->child != child) || route->step > deadline)
            continue;
        if (route->source->subqueries.count > 0)
            weigh(chooser, route, deadline, &best, estimate);
        else
            has_unused = true;
    }
    for (uint32_t i = 0; has_unused && estimate->cost > 0 && i < field->routes.count; i++) {
        struct route *route = field->routes.items[i];
        if ((!child || route->child == child) && route->step <= deadline &&
            route->source->subqueries.count == 0 && least_cost(chooser, route->source) <= estimate->cost)
            weigh(chooser, route, deadline, &best, estimate);
    }
    return best;
}

static struct estimate estimate_leaf(struct chooser *chooser, struct field *field, int deadline)
{
    if (field->subquery && field->subquery->step <= deadline)
        return (struct estimate){ 0, field->subquery->step, 0 };
    if (field->due <= deadline)
        return (struct estimate){ 0, field->due, 0 };
    if (deadline < chooser->least_deadline)
        return (struct estimate){ COST_REQUEST, field->step, 0 };
    struct estimate *known = recall(chooser, &field->caches, field->node, deadline);
    if (known->cost < 0)
        best_route(chooser, field, NULL, deadline, known);
    return *known;
}

static struct estimate estimate_leaves(struct chooser *chooser, field_list leaves, int deadline)
{
    struct estimate all = { 0 };
    VEC_EACH (leaf, leaves)
        all = both(all, leaf->step <= deadline ? estimate_leaf(chooser, leaf, deadline) : impossible);
    return all;
}

/* A new part for the route, in the step after its cheapest inputs. */
static struct estimate estimate_part(struct chooser *chooser, const struct route *route, int deadline,
                                     struct need **key)
{
    const struct source *source = route->source;
    struct estimate inputs = source->kind == SOURCE_ROOT ? (struct estimate){ 0 } : impossible;
    VEC_EACH (candidate, source->keys) {
        struct estimate estimate =
            estimate_leaves(chooser, *need_leaves(chooser->planner, candidate), deadline - 1);
        if (source->keys.count > 1 && need_is_nullable(&candidate->fields))
            estimate = plus(estimate, COST_NESTED);
        if (is_better(estimate, inputs)) {
            inputs = estimate;
            *key = candidate;
        }
    }
    if (source->prerequisite)
        inputs = both(inputs, estimate_leaf(chooser, source->prerequisite, deadline - 1));
    inputs = both(inputs, estimate_leaves(chooser, route_inputs(chooser->planner, route), deadline - 1));

    struct estimate part = { inputs.cost, step_max(inputs.step + 1, route->step), source->reach };
    return plus(part, COST_PART + request_cost(chooser, source, part.step));
}

static struct estimate estimate_nested(struct chooser *chooser, struct source *source, int deadline)
{
    if ((int)source->node->depth < chooser->least_depth)
        return (struct estimate){ COST_REQUEST, source->step, 0 };
    struct estimate *known = recall(chooser, &source->caches, source->node, deadline);
    if (known->cost >= 0)
        return *known;
    struct estimate all = { 0 };
    VEC_EACH (edge, source->node->edges) {
        struct estimate estimate;
        best_route(chooser, edge, source, deadline, &estimate);
        all = both(all, estimate);
    }
    return *known = plus(all, nested_cost(source->node));
}

static struct estimate estimate_route(struct chooser *chooser, const struct route *route, int deadline)
{
    const struct subquery *open = find_subquery(chooser, route, deadline);
    if (open) {
        int cost = estimate_leaves(chooser, route_inputs(chooser->planner, route), open->step - 1).cost;
        return (struct estimate){ cost, open->step, route->source->reach };
    }
    struct need *key = NULL;
    return route->source->kind == SOURCE_PARENT ? estimate_nested(chooser, route->source, deadline)
                                                : estimate_part(chooser, route, deadline, &key);
}

static enum urgency urgency_of(const struct field *field, int deadline)
{
    if (field->kind == FIELD_PRESENCE)
        return URGENCY_PRESENCE;
    if (field->routes.count == 1)
        return URGENCY_ONE_SUBGRAPH;
    const struct route *first = NULL;
    bool one_subgraph = true;
    uint32_t quickest = 0;
    VEC_EACH (route, field->routes) {
        if (route->step > deadline)
            continue;
        first = first ? first : route;
        one_subgraph &= route->source->subgraph == first->source->subgraph;
        quickest += route->step == field->step;
    }
    return one_subgraph ? URGENCY_ONE_SUBGRAPH : quickest == 1 ? URGENCY_ONE_QUICKEST : URGENCY_FREE;
}

static void demand_leaf(struct chooser *chooser, struct field *field, int deadline)
{
    guard_spend(2 + field->routes.count);
    if (field->due <= deadline && field->due_track <= chooser->track)
        return;
    deadline = field->due = step_min(field->due, deadline);
    field->due_track = field->due_track < chooser->track ? field->due_track : chooser->track;
    enum urgency urgency = urgency_of(field, deadline);
    VEC_PUSH(chooser->planner->arena, chooser->demands[urgency], (struct demand){ field, deadline });
}

/* Inputs queue up like any leaf: fetching them at once would pick subgraphs before it is known which are open
 * anyway. Their deadlines fall, so nothing can come to wait for itself. */
static void demand_inputs(struct chooser *chooser, field_list leaves, const struct subquery *subquery)
{
    VEC_EACH (leaf, leaves)
        demand_leaf(chooser, leaf, subquery->step - 1);
}

static struct subquery *open_route(struct chooser *chooser, const struct route *route, int deadline);

static void set_horizon(struct chooser *chooser, const struct node *node, int deadline)
{
    int least_depth = step_max((int)node->depth / HORIZON - 1, 0) * HORIZON;
    int least_deadline = step_max(deadline / HORIZON - 1, 0) * HORIZON;
    if (least_depth != chooser->least_depth || least_deadline != chooser->least_deadline)
        forget_from(chooser, 0);
    chooser->least_depth = least_depth;
    chooser->least_deadline = least_deadline;
}

static struct route *choose_route(struct chooser *chooser, const struct field *field,
                                  const struct source *child, int deadline)
{
    if (field->routes.count == 1)
        return field->routes.items[0];
    struct estimate estimate;
    set_horizon(chooser, field->node, deadline);
    return best_route(chooser, field, child, deadline, &estimate);
}

static void open_nested(struct chooser *chooser, struct subquery *subquery, int deadline)
{
    VEC_EACH (edge, subquery->source->node->edges) {
        struct route *route = choose_route(chooser, edge, subquery->source, deadline);
        struct subquery *above = open_route(chooser, route, deadline);
        struct selection *parent = ARENA_COPY(
            chooser->planner->arena,
            (struct selection){ .field = edge, .route = route, .subquery = above, .child = subquery });
        VEC_PUSH(chooser->planner->arena, subquery->parents, parent);
        subquery->step = step_max(subquery->step, above->step);
        subquery->track = subquery->track > above->track ? subquery->track : above->track;
    }
    subquery->source->node->is_selected = true;
}

/* A null key finds nothing, so every other key that can be there in time is fetched too. */
static void add_keys(struct chooser *chooser, struct subquery *subquery)
{
    struct planner *planner = chooser->planner;
    struct need *last = subquery->key;
    fields_append(planner, &subquery->inputs, *need_leaves(planner, last));
    VEC_EACH (key, subquery->source->keys) {
        if (key == subquery->key || subquery->other_keys.count == MAX_OTHER_KEYS ||
            !need_is_nullable(&last->fields) || latest_step(*need_leaves(planner, key)) >= subquery->step)
            continue;
        VEC_PUSH(planner->arena, subquery->other_keys, key);
        fields_append(planner, &subquery->inputs, *need_leaves(planner, key));
        last = key;
    }
}

static void open_part(struct chooser *chooser, struct subquery *subquery, const struct route *route,
                      int deadline)
{
    set_horizon(chooser, route->source->node, deadline);
    subquery->step = estimate_part(chooser, route, deadline, &subquery->key).step;
    subquery->track = chooser->track;
    subquery->has_contexts = route->contexts.count > 0;
    if (subquery->key)
        add_keys(chooser, subquery);
    if (subquery->source->prerequisite)
        VEC_PUSH(chooser->planner->arena, subquery->inputs, subquery->source->prerequisite);
    demand_inputs(chooser, subquery->inputs, subquery);
    if (subquery->source->kind != SOURCE_ENTITIES)
        return;
    bool **steps = &chooser->requests[subquery->source->subgraph];
    *steps = *steps ? *steps : ARENA_ARRAY(chooser->planner->arena, bool, (size_t)chooser->last_step + 1);
    if (!(*steps)[subquery->step])
        forget_from(chooser, 0);
    (*steps)[subquery->step] = true;
}

static struct subquery *open_subquery(struct chooser *chooser, const struct route *route, int deadline)
{
    guard_spend(20);
    struct subquery *subquery = ARENA_NEW(chooser->planner->arena, struct subquery);
    subquery->source = route->source;
    if (route->source->kind == SOURCE_PARENT)
        open_nested(chooser, subquery, deadline);
    else
        open_part(chooser, subquery, route, deadline);
    VEC_PUSH(chooser->planner->arena, route->source->subqueries, subquery);
    forget_from(chooser, route->source->node->depth);
    return subquery;
}

static inline struct subquery *open_route(struct chooser *chooser, const struct route *route, int deadline)
{
    struct subquery *subquery = find_subquery(chooser, route, deadline);
    subquery = subquery ? subquery : open_subquery(chooser, route, deadline);
    if (route_has_inputs(route))
        demand_inputs(chooser, route_inputs(chooser->planner, route), subquery);
    return subquery;
}

static void meet(struct chooser *chooser, struct demand demand)
{
    struct field *field = demand.field;
    if (field->subquery && field->subquery->step <= demand.deadline &&
        field->subquery->track <= field->due_track)
        return;
    if (chooser->track != field->due_track)
        forget_from(chooser, 0);
    chooser->track = field->due_track;
    field->route = choose_route(chooser, field, NULL, demand.deadline);
    field->subquery = open_route(chooser, field->route, demand.deadline);
}

static void add_reach(struct source *source, uint32_t reach)
{
    source->reach = source->reach + reach < reach ? UINT32_MAX : source->reach + reach;
}

static void count_reach(const struct phase *phase)
{
    VEC_EACH (goal, phase->goals)
        VEC_EACH (route, goal->routes)
            add_reach(route->source, route->step <= phase->depth);
    for (uint32_t i = phase->nodes.count; i-- > 0;)
        VEC_EACH (edge, phase->nodes.items[i]->edges)
            VEC_EACH (route, edge->routes)
                if (route->child)
                    add_reach(route->source, route->child->reach);
}

static void meet_demands(struct chooser *chooser)
{
    uint32_t met[URGENCY_COUNT] = { 0 };
    for (int urgency = 0; urgency < URGENCY_COUNT; urgency++) {
        if (met[urgency] < chooser->demands[urgency].count) {
            meet(chooser, chooser->demands[urgency].items[met[urgency]++]);
            urgency = -1;
        }
    }
}

void choose_routes(struct planner *planner, const struct phase *phase)
{
    count_reach(phase);
    /* It never falls from track to track, so that all that is open already is in time. */
    int deadline = phase->depth;
    for (uint32_t track = 0; track <= planner->last_track; track++) {
        struct chooser chooser = { .planner = planner, .track = track };
        forget_from(&chooser, 0);
        chooser.requests = ARENA_ARRAY(planner->arena, bool *, planner->schema->subgraphs.count);
        guard_spend(planner->schema->subgraphs.count + phase->goals.count / 2);
        VEC_EACH (goal, phase->goals)
            deadline = goal->track == track ? step_max(deadline, goal->step) : deadline;
        chooser.last_step = deadline;
        if (track == 0)
            VEC_RESERVE(planner->arena, chooser.demands[URGENCY_ONE_SUBGRAPH], phase->goals.count);
        VEC_EACH (goal, phase->goals)
            if (goal->track == track)
                demand_leaf(&chooser, goal, deadline);
        meet_demands(&chooser);
    }
}
