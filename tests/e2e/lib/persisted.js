// Requests by hash or ID, and manifests.
import { createHash } from 'node:crypto';

export const sha256 = (text) => createHash('sha256').update(text).digest('hex');

/** A request as Apollo Client sends one. */
export const byId = (id, rest) => ({ extensions: { persistedQuery: { version: 1, sha256Hash: id } }, ...rest });
export const byHash = (query, rest) => byId(sha256(query), rest);
export const withHash = (query, rest) => byHash(query, { query, ...rest });

/** The target of a GET with these parameters. */
export function asTarget(request) {
  const pairs = Object.entries(request).map(([name, value]) => [name, typeof value === 'string' ? value : JSON.stringify(value)]);
  return `/graphql?${new URLSearchParams(pairs)}`;
}

/** Apollo's format, from `{ id: body }` and any further entries. */
export function apolloManifest(bodies, ...entries) {
  const operations = [...Object.entries(bodies).map(([id, body]) => ({ id, body, name: 'Any', type: 'query' })), ...entries];
  return JSON.stringify({ format: 'apollo-persisted-query-manifest', version: 1, operations }, null, 2);
}

/** The data of a response, or the code of its first error. */
export const gist = ({ data, errors }) => (errors ? errors[0].extensions.code : data);
