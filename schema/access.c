#include "schema/access.h"

bool access_rule_is_met(const struct access_rule *rule, const uint8_t *permissions)
{
    VEC_EACH (alternative, rule->alternatives) {
        uint32_t held = 0;
        while (held < alternative.count && access_has(permissions, alternative.items[held]))
            held++;
        if (held == alternative.count)
            return true;
    }
    return false;
}

uint32_t access_rules_place(const access_rules *rules, const struct access_rule *rule)
{
    uint32_t low = 0;
    for (uint32_t high = rules->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (rules->items[middle]->index < rule->index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void access_rules_merge(struct arena *arena, access_rules *into, const access_rules *rules)
{
    guard_spend(rules->count);
    VEC_EACH (rule, *rules) {
        uint32_t place = access_rules_place(into, rule);
        if (place < into->count && into->items[place] == rule)
            continue;
        guard_spend((into->count - place) / 8);
        VEC_PUSH(arena, *into, rule);
        for (uint32_t i = into->count - 1; i > place; i--)
            into->items[i] = into->items[i - 1];
        into->items[place] = rule;
    }
}
