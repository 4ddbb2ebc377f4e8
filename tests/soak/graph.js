// The soak test's graph. Every value follows from an ID, and a small executor gives both the subgraphs' answers
// and the expected responses: graphql-js would take most of the run's CPU.
import { Kind, parse, valueFromASTUntyped } from 'graphql';

export const SDL = {
  accounts: `
    type Query { user(id: ID!): User, users(from: Int!, count: Int!): [User!]! }
    type Mutation { rename(id: ID!, name: String!): Renaming }
    type Renaming { name: String!, user: User }
    type User @key(fields: "id") { id: ID!, name: String!, age: Int! }`,
  reviews: `
    type User @key(fields: "id") { id: ID!, reviews(fault: String): [Review!], favorite: Favorite }
    type Review { stars: Int!, body: String!, author: User }
    union Favorite = User | Review`,
  silent: 'type User @key(fields: "id") { id: ID!, mood: String }',
};

function review(number) {
  return { __typename: 'Review', stars: (number % 5) + 1, body: `Review “${number}”\n`, author: () => user(number * 7 + 1) };
}

/** The fields that come from a failing subgraph are null. */
function user(id) {
  const number = Number(id);
  return {
    __typename: 'User',
    id: String(id),
    name: `User "${id}"`,
    age: number % 90,
    mood: null,
    reviews: ({ fault }) => (fault ? null : Array.from({ length: number % 4 }, (_, index) => review(number + index))),
    favorite: () => (number % 2 ? user(number + 1) : review(number)),
  };
}

const ROOT = {
  user: ({ id }) => user(id),
  users: ({ from, count }) => Array.from({ length: count }, (_, index) => user(from + index)),
  rename: ({ id, name }) => ({ __typename: 'Renaming', name, user: user(id) }),
  _entities: ({ representations }) => representations.map(({ id }) => user(id)),
};

function argumentsOf(node, variables) {
  const values = {};
  for (const { name, value } of node.arguments) values[name.value] = valueFromASTUntyped(value, variables);
  return values;
}

function complete(value, selectionSet, request) {
  if (!selectionSet || value === null) return value;
  return Array.isArray(value) ? value.map((item) => complete(item, selectionSet, request)) : select(value, selectionSet, request, {});
}

/** Knows only `@include`, object types as conditions, and selections that repeat no composite field. */
function select(object, { selections }, request, result) {
  for (const node of selections) {
    if (node.directives.some((directive) => !argumentsOf(directive, request.variables).if)) continue;
    if (node.kind === Kind.FIELD) {
      const member = object[node.name.value];
      const value = typeof member === 'function' ? member(argumentsOf(node, request.variables)) : member;
      result[(node.alias ?? node.name).value] = complete(value, node.selectionSet, request);
    } else {
      const fragment = node.selectionSet ? node : request.definitions.find(({ name }) => name?.value === node.name.value);
      const applies = !fragment.typeCondition || fragment.typeCondition.name.value === object.__typename;
      if (applies) select(object, fragment.selectionSet, request, result);
    }
  }
  return result;
}

const MAX_PARSED = 1000;
const parsed = new Map();

/** The data for a request to any subgraph, or to the router. */
export function execute({ query, variables }) {
  if (!parsed.has(query)) {
    if (parsed.size === MAX_PARSED) parsed.clear();
    parsed.set(query, parse(query, { noLocation: true }).definitions);
  }
  const definitions = parsed.get(query);
  const { selectionSet } = definitions.find(({ kind }) => kind === Kind.OPERATION_DEFINITION);
  return select(ROOT, selectionSet, { variables, definitions }, {});
}
