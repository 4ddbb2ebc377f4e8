// Apollo Client, whose package has no ES modules that Node.js can load.
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const { ApolloClient, ApolloLink, HttpLink, InMemoryCache, gql } = require('@apollo/client/core');

export const { BatchHttpLink } = require('@apollo/client/link/batch-http');
export const { createPersistedQueryLink } = require('@apollo/client/link/persisted-queries');
export { HttpLink, gql };

/** A client that caches nothing, and `sent`: the method and parameters of each request that `makeLinks(fetch)` made. */
export function apolloClient(makeLinks) {
  const sent = [];
  const noting = (url, options) => {
    sent.push({ method: options.method, params: options.body ? JSON.parse(options.body) : Object.fromEntries(new URL(url).searchParams) });
    return fetch(url, options);
  };
  const uncached = { fetchPolicy: 'no-cache' };
  const link = ApolloLink.from(makeLinks(noting));
  return { client: new ApolloClient({ link, cache: new InMemoryCache(), defaultOptions: { query: uncached, mutate: uncached } }), sent };
}
