// The model test's graph. Each value says what it is, whom it is for and how old it is, so any answer can be judged.
//
// A *thing* is what one write changes: a product, by its ID; `list`, the number of products; or `ticker`, which changes
// behind the routers' backs. `world.versions` counts the writes of each.

const FIRST_COUNT = 17; // a list this long is also kept as one entry
export const LAST_ID = 24;

/** Every third has a character that Rails escapes. */
export const idOf = (n) => (n % 3 === 0 ? `p&${n}` : String(n));
const numberOf = (id) => Number(String(id).replace('p&', ''));
const idsUpTo = (count) => Array.from({ length: count }, (_, i) => idOf(i + 1));
const twinOf = (id, version) => idOf(1 + ((numberOf(id) + version) % 5));
const existsAt = (id, listVersion) => numberOf(id) <= FIRST_COUNT + listVersion;

/** A user has several cookies, as under Rails's cookie store. */
export const userOf = ({ cookie }) => cookie.split('.')[0];

/** Whether the directives let a caller with these claims, or with none, see a field. */
const GUARDS = { cost: (claims) => Boolean(claims), margin: (claims) => claims?.scope === 'staff' };

const LINK = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: [
  "@key", "@external", "@requires", "@authenticated", "@requiresScopes"])`;

/** What the scalar fields of a product are, at a version, for a caller. */
const SCALARS = {
  name: (id, version) => `name|${id}|${version}`,
  weight: (id, version) => `weight|${id}|${version}`,
  cost: (id, version) => `cost|${id}|${version}`,
  margin: (id, version) => `margin|${id}|${version}`,
  label: (id, version, caller, { prefix }) => `label ${prefix}|${id}|${version}`,
  mine: (id, version, caller) => `mine ${userOf(caller)}|${id}|${version}`,
  greeting: (id, version, caller) => `greeting ${caller['accept-language']}|${id}|${version}`,
};

export function createWorld() {
  const versions = new Proxy({}, { get: (all, thing) => all[thing] ?? 0 });
  /** `commits` has, by the token of each mutation, the versions that it has made. */
  const world = { versions, commits: new Map(), ids: () => idsUpTo(FIRST_COUNT + versions.list) };
  const write = (token, things) => world.commits.set(token, things.map((thing) => [thing, ++versions[thing]]));
  const bump = (_, { id, token }) => (write(token, [id]), { __typename: 'Product', id });
  const find = ({ id }) => (existsAt(id, versions.list) ? { __typename: 'Product', id: String(id) } : null);
  const scalars = (...names) =>
    Object.fromEntries(names.map((name) => [name, ({ id }, args, { headers }) => SCALARS[name](id, versions[id], headers, args)]));
  world.definitions = {
    products: {
      sdl: `${LINK}
        type Query { product(id: ID!): Product, products: [Product!], search(id: ID!): Found, me: String, ticker: Int }
        type Mutation {
          bump(id: ID!, token: Int!): Product, bumpIn(id: ID!, token: Int!): Payload, bumpAny(id: ID!, token: Int!): Found
          bumpAll(token: Int!): Boolean, add(token: Int!): Product
        }
        type Product @key(fields: "id") { id: ID!, name: String, weight: String, cost: String @authenticated, twin: Product }
        type Payload { product: Product, ok: Boolean }
        union Found = Product | Payload`,
      resolvers: {
        Query: {
          product: (_, args) => find(args),
          products: () => world.ids().map((id) => ({ id })),
          search: (_, args) => find(args),
          me: (_, __, { headers }) => userOf(headers),
          ticker: () => versions.ticker,
        },
        Mutation: {
          bump,
          bumpIn: (_, args) => ({ product: bump(_, args), ok: true }),
          bumpAny: bump,
          bumpAll: (_, { token }) => Boolean(write(token, world.ids())),
          add: (_, { token }) => (write(token, ['list']), { id: world.ids().at(-1) }),
        },
        Product: { __resolveReference: find, twin: ({ id }) => ({ id: twinOf(id, versions[id]) }), ...scalars('name', 'weight', 'cost') },
      },
    },
    stock: {
      sdl: `${LINK}
        type Query { picks(ids: [ID!]!): [Product] }
        type Mutation { restock(id: ID!, token: Int!): Product }
        type Product @key(fields: "id") {
          id: ID!, weight: String @external, shipping: String @requires(fields: "weight")
          label(prefix: String): String, mine: String, greeting: String, margin: String @requiresScopes(scopes: [["staff"]])
        }`,
      resolvers: {
        Query: { picks: (_, { ids }) => ids.map((id) => ({ id })) },
        Mutation: { restock: bump },
        Product: { shipping: ({ id, weight }) => `${weight} ships|${id}|${versions[id]}`, ...scalars('label', 'mine', 'greeting', 'margin') },
      },
    },
  };
  return world;
}

/** A random selection of a product, as a list of `{ key, name, args, below }`. */
export function selectProduct(random, depth = 0) {
  const names = ['id', 'name', 'name', 'weight', 'label', 'label', 'mine', 'greeting', 'shipping', random.pick(['cost', 'margin']), ...(depth < 2 ? ['twin'] : [])];
  return Array.from({ length: 1 + random.below(3) }, (_, i) => {
    const name = random.pick(names);
    return {
      key: `${random.pick(['a', 'b'])}${i}_${name}`,
      name,
      args: name === 'label' ? { prefix: random.pick(['x', 'y']) } : undefined,
      below: name === 'twin' ? selectProduct(random, depth + 1) : undefined,
    };
  });
}

export function print(selection) {
  const printArgs = (args) => `(${Object.entries(args).map(([name, value]) => `${name}: ${JSON.stringify(value)}`)})`;
  const printField = ({ key, name, args, below, on }) =>
    `${key}: ${name}${args ? printArgs(args) : ''}${!below ? '' : on ? ` { ... on ${on} ${print(below)} }` : ` ${print(below)}`}`;
  return `{ ${selection.map(printField).join(' ')} }`;
}

/**
 * Whether a router without a cache could have given `data`, had it fetched each field at some time when every thing was at one of
 * the versions that `allowed(thing)` lists. With `mayFail`, any field may be null.
 */
export function isPossible(selection, data, { allowed, caller, claims, mayFail }) {
  const isObject = (fields, object, isField) =>
    object !== null && String(Object.keys(object)) === String(fields.map(({ key }) => key)) &&
    fields.every((field) => (mayFail && object[field.key] === null) || isField(field, object[field.key]));

  const isProduct = (fields, object, id) => isObject(fields, object, ({ name, args, below }, value) => allowed(id).some((version) => {
    if (name === 'id') return value === id;
    if (GUARDS[name]?.(claims) === false) return value === null;
    if (name === 'twin') return isProduct(below, value, twinOf(id, version));
    if (name !== 'shipping') return value === SCALARS[name](id, version, caller, args);
    const weights = [...allowed(id).map((each) => SCALARS.weight(id, each)), ...(mayFail ? [null] : [])];
    return weights.some((weight) => value === `${weight} ships|${id}|${version}`);
  }));

  const isList = (fields, list, ids) => list?.length === ids.length && ids.every((id, i) => isProduct(fields, list[i], id));

  return isObject(selection, data, ({ name, args, below }, value) => {
    switch (name) {
      case 'me': return value === userOf(caller);
      case 'ticker': return allowed('ticker').includes(value);
      case 'bumpAll': return value === true;
      case 'picks': return isList(below, value, args.ids);
      case 'products': return allowed('list').some((version) => isList(below, value, idsUpTo(FIRST_COUNT + version)));
      case 'add': return allowed('list').some((version) => isProduct(below, value, idOf(FIRST_COUNT + version)));
      case 'bumpIn': return isObject(below, value, (field, inner) => (field.below ? isProduct(field.below, inner, args.id) : inner === true));
      default: return allowed('list').some((version) => (existsAt(args.id, version) ? isProduct(below, value, args.id) : value === null));
    }
  });
}
