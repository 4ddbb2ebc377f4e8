// Makes operations to start from out of the schema: a few queries, of which the first crosses subgraphs if any can, a
// mutation and a subscription.
import {
  getNamedType, getNullableType, isAbstractType, isEnumType, isInputObjectType, isLeafType, isListType, isRequiredArgument,
  isRequiredInputField, isSpecifiedScalarType, parse, print,
} from 'graphql';

const [MAX_QUERIES, MAX_DEPTH, MAX_OWN_LEAVES, MAX_FOREIGN_LEAVES, MAX_TRIED, MAX_INPUT_DEPTH, PAGE_SIZE] = [3, 4, 4, 2, 24, 5, 3];
const SAMPLES = { ID: '1', Int: 1, Float: 1, Boolean: true };
const DESTRUCTIVE = /delete|destroy|remove|drop|purge|reset|clear|cancel|revoke/i;

const isPageSize = ({ name, type, defaultValue }) => /^(first|limit)$/.test(name) && getNamedType(type).name === 'Int' && defaultValue === undefined;
const needed = ({ args }) => args.filter((arg) => isRequiredArgument(arg) && !isPageSize(arg));
const capitalize = (name) => name[0].toUpperCase() + name.slice(1);
const sortBy = (items, cost) => items.map((item) => [cost(item), item]).sort(([a], [b]) => a - b).map(([, item]) => item);

/** An input type can contain itself only in a list, or in a field that may be left out. */
function sampleOf(wrapped, around = []) {
  const type = getNullableType(wrapped);
  const isAround = (inner) => around.includes(getNamedType(inner)) || around.length >= MAX_INPUT_DEPTH;
  if (isListType(type)) return isAround(type) ? [] : [sampleOf(type.ofType, around)];
  if (isEnumType(type)) return type.getValues()[0].name;
  if (!isInputObjectType(type)) return isSpecifiedScalarType(type) ? SAMPLES[type.name] ?? 'a' : '';
  const fields = isAround(type) ? [] : Object.values(type.getFields());
  const given = type.isOneOf ? sortBy(fields, (field) => (isLeafType(field.type) ? 0 : 1)).slice(0, 1) : fields.filter(isRequiredInputField);
  return Object.fromEntries(given.map((field) => [field.name, sampleOf(field.type, [...around, type])]));
}

function callOf(field) {
  const args = [...needed(field).map(({ name }) => `${name}: $${name}`), ...field.args.filter(isPageSize).map(({ name }) => `${name}: ${PAGE_SIZE}`)];
  return args.length > 0 ? `${field.name}(${args.join(', ')})` : field.name;
}

/** A selection is `{ text, crosses, depth }`. It crosses subgraphs if no one of them has all of its fields. */
class Selector {
  #known = new Map();

  /** `owners` has the subgraphs of each `Type.field` that anybody may select, unless the router does not tell. */
  constructor(schema, owners) {
    this.schema = schema;
    this.ownersOf = (type, field) => (owners ? owners[`${type.name}.${field.name}`] : [0]);
  }

  /** `within` are the subgraphs that have all the fields above; null at the root. */
  field(parent, field, within, depth) {
    const owners = this.ownersOf(parent, field) ?? [];
    const left = owners.filter((owner) => within?.includes(owner) ?? true);
    const isForeign = Boolean(within) && left.length === 0;
    const type = getNamedType(field.type);
    const inner = isLeafType(type) ? { text: '', depth: 0 } : this.#type(type, isForeign ? owners : left, depth + 1);
    return { text: `${callOf(field)} ${inner.text}`, crosses: isForeign || Boolean(inner.crosses), depth: inner.depth, isBare: inner.isBare };
  }

  #type(type, within, depth) {
    const key = `${type.name} ${within} ${depth}`;
    if (!this.#known.has(key)) this.#known.set(key, isAbstractType(type) ? this.#abstract(type, within, depth) : this.#object(type, within, depth));
    return this.#known.get(key);
  }

  #abstract(type, within, depth) {
    const cases = this.schema.getPossibleTypes(type).slice(0, MAX_TRIED).map((object) => ({ ...this.#type(object, within, depth), object }));
    const [best] = sortBy(cases, costOf);
    return { depth: 1, ...best, text: `{ __typename ${best ? `... on ${best.object.name} ${best.text}` : ''} }` };
  }

  #object(type, within, depth) {
    const fields = Object.values(type.getFields()).filter((field) => !field.deprecationReason && needed(field).length === 0 && this.ownersOf(type, field));
    const select = (isLeaf) => fields.filter((field) => isLeafType(getNamedType(field.type)) === isLeaf).map((field) => this.field(type, field, within, depth));
    const leaves = select(true);
    const chosen = [...leaves.filter(({ crosses }) => !crosses).slice(0, MAX_OWN_LEAVES), ...leaves.filter(({ crosses }) => crosses).slice(0, MAX_FOREIGN_LEAVES)];
    if (depth < MAX_DEPTH && !chosen.some(({ crosses }) => crosses)) {
      const [best] = sortBy(select(false), costOf);
      if (best && (best.crosses || chosen.length === 0)) chosen.push(best);
    }
    return {
      text: `{ ${chosen.map(({ text }) => text).join(' ') || '__typename'} }`,
      crosses: chosen.some(({ crosses }) => crosses),
      depth: 1 + Math.max(0, ...chosen.map((each) => each.depth)),
      isBare: chosen.every(({ isBare }) => isBare),
    };
  }
}

const costOf = ({ crosses, isBare, depth }) => (crosses ? 0 : 1000) + (isBare ? 10 : 0) + depth;

/** The root's fields with their selections, those most likely to work as they are first. */
function candidatesOf(selector, root) {
  const risk = (field) => (selector.ownersOf(root, field) ? 0 : 4000) + (field.deprecationReason ? 400 : 0) + (DESTRUCTIVE.test(field.name) ? 2000 : 0) + 20 * Math.min(needed(field).length, 9);
  const fields = Object.values(root?.getFields() ?? {});
  return sortBy(fields.map((field) => ({ ...selector.field(root, field, null, 0), field })), (each) => costOf(each) + risk(each.field));
}

/** Where no entity leads from one subgraph to another, two root fields may. */
function pairOfRoots(selector, root, candidates) {
  const [first, ...others] = candidates.filter(({ field }) => needed(field).length === 0 && selector.ownersOf(root, field));
  const ownersOf = ({ field }) => selector.ownersOf(root, field);
  const second = others.find((other) => !ownersOf(other).some((owner) => ownersOf(first).includes(owner)));
  return second ? [{ ...first, name: `${capitalize(first.field.name)}And${capitalize(second.field.name)}`, text: `${first.text} ${second.text}`, crosses: true }] : [];
}

function exampleOf(kind, { field, text, crosses, name = capitalize(field.name) }) {
  const args = needed(field);
  const definitions = args.length > 0 ? `(${args.map((arg) => `$${arg.name}: ${arg.type}`).join(', ')})` : '';
  const remarks = [kind === 'mutation' ? 'changes data' : crosses && 'crosses subgraphs', args.length > 0 && 'has made-up variables'];
  return {
    kind,
    name,
    remark: remarks.filter(Boolean).join(' · '),
    query: `${print(parse(`${kind} ${name}${definitions} { ${text} }`))}\n`,
    variables: args.length > 0 ? JSON.stringify(Object.fromEntries(args.map((arg) => [arg.name, sampleOf(arg.type)])), null, 2) : '',
  };
}

/** Gives `{ kind, name, remark, query, variables }` for each. */
export function makeExamples(schema, owners) {
  const selector = new Selector(schema, owners);
  return Object.entries({ query: MAX_QUERIES, mutation: 1, subscription: 1 }).flatMap(([kind, count]) => {
    const root = schema.getRootType(kind);
    const candidates = candidatesOf(selector, root);
    if (kind === 'query' && !candidates[0]?.crosses) candidates.unshift(...pairOfRoots(selector, root, candidates));
    return candidates.slice(0, count).map((candidate) => exampleOf(kind, candidate));
  });
}
