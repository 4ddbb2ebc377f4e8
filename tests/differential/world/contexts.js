// The values that @fromContext arguments must get.
import { getArgumentValues } from 'graphql';

/** Follows a selection of one field at each level: objects are dropped and lists kept. */
function follow(world, subgraph, value, selection) {
  if (value === null || !selection) return value;
  if (Array.isArray(value)) return value.map((item) => follow(world, subgraph, item, selection));
  const [node] = subgraph.fieldsOf(selection, value.type);
  if (!node) return null;
  const name = node.name.value;
  if (name === '__typename') return value.type;
  return follow(world, subgraph, world.value(value, name, getArgumentValues(world.facts(value, name).field, node)), node.selectionSet);
}

/** By argument name. `ancestors` are the objects above `object` in the response, nearest first. */
export function contextValues(world, object, fieldName, ancestors) {
  return Object.fromEntries(world.facts(object, fieldName).contextArguments.map(({ name, subgraph, context, selection }) => {
    const holders = subgraph.holdersOf(context);
    return [name, follow(world, subgraph, ancestors.find(({ type }) => holders.includes(type)) ?? null, selection)];
  }));
}
