// A graph whose events have a field from a second subgraph.
import { compose, startEventSubgraph, startSubgraph } from '../lib/index.js';

export const POSTS = `
  type Query { latest: Post }
  type Subscription { posted(topic: String): Post, text: String }
  type Post { id: Int!, title: String, author: User }
  type User @key(fields: "id") { id: ID! }`;
export const USERS = `
  type Query { me: User }
  type User @key(fields: "id") { id: ID!, name(suffix: String): String, seenBy: String }`;

export const POSTED = 'subscription ($topic: String) { posted(topic: $topic) { id author { name } } }';
export const post = (id) => ({ id, title: `Title ${id}`, author: { id: String(id) } });
export const posted = (id) => ({ data: { posted: { id, author: { name: `User ${id}` } } } });

export const User = { name: ({ id }, { suffix = '' }) => `User ${id}${suffix}`, seenBy: (_, args, { headers }) => headers['x-viewer'] };

export function refuseForbidden({ args }) {
  if (args.topic === 'forbidden') throw new Error('Not for you');
}

/** Gives `{ posts, users, supergraph }`; `options` are for `posts`. */
export async function startPosts(t, options) {
  const posts = await startEventSubgraph(t, { sdl: POSTS, onSubscribe: refuseForbidden, ...options });
  const users = await startSubgraph(t, { sdl: USERS, resolvers: { User } });
  return { posts, users, supergraph: compose({ posts, users }) };
}
