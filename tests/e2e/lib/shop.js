// A graph for tests that need any graph.
import { startGraph } from './graph.js';

const USERS = [
  { id: '1', name: 'Ada' },
  { id: '2', name: 'Grace' },
  { id: '3', name: 'Zoë' },
];
const REVIEWS = [
  { id: 'r1', body: 'Sturdy', author: { id: '1' } },
  { id: 'r2', body: 'Too small', author: { id: '2' } },
  { id: 'r3', body: 'Lovely', author: { id: '1' } },
];
const findUser = ({ id }) => USERS.find((user) => user.id === id) ?? null;

export const SHOP = {
  accounts: {
    sdl: `
      type Query { me: User, user(id: ID!): User, users: [User!], echo(text: String): String }
      type Mutation { rename(id: ID!, name: String!): User }
      type User @key(fields: "id") { id: ID!, name: String }`,
    resolvers: {
      Query: { me: () => USERS[0], user: (_, args) => findUser(args), users: () => USERS, echo: (_, { text }) => text },
      Mutation: { rename: (_, args) => args },
      User: { __resolveReference: findUser },
    },
  },
  reviews: {
    sdl: `
      type Query { reviews: [Review!] }
      type Mutation { addReview(body: String!): Review }
      type Review @key(fields: "id") { id: ID!, body: String!, author: User }
      type User @key(fields: "id") { id: ID!, reviews: [Review!] }`,
    resolvers: {
      Query: { reviews: () => REVIEWS },
      Mutation: { addReview: (_, { body }) => ({ id: 'r4', body, author: { id: '1' } }) },
      Review: { __resolveReference: ({ id }) => REVIEWS.find((review) => review.id === id) },
      User: { reviews: ({ id }) => REVIEWS.filter(({ author }) => author.id === id) },
    },
  },
};

/** `startGraph` on `SHOP`. */
export function startShop(t, options) {
  return startGraph(t, SHOP, options);
}
