// A front end as graphql-ruby's guide has it: Apollo Client, its ActionCable link, and Rails's own consumer.
import { createRequire } from 'node:module';
import WebSocket from 'ws';
import { apolloClient, gql } from '../lib/apollo-client.js';
import { defer, eventually } from '../lib/index.js';

// The consumer looks for these of a browser.
globalThis.addEventListener ??= () => {};
globalThis.removeEventListener ??= () => {};

const require = createRequire(import.meta.url);
const { adapters, createConsumer } = require('@rails/actioncable');
const { default: ActionCableLink } = require('graphql-ruby-client/subscriptions/ActionCableLink');

export const { createActionCableHandler } = require('graphql-ruby-client/subscriptions/createActionCableHandler');

/** Gives `{ cable, client, watch(query, variables) }`. The `options` are those of the ws package. */
export function connectCable(t, router, { scheme = 'ws', path = '/cable', ...options } = {}) {
  const cable = createConsumer(`${scheme}://127.0.0.1:${router.port}${path}`);
  const open = cable.connection.open;
  cable.connection.open = () => {
    adapters.WebSocket = class extends WebSocket {
      constructor(url, protocols) {
        super(url, protocols, options);
      }
    };
    return open();
  };
  defer(t, () => cable.disconnect());
  const { client } = apolloClient(() => [new ActionCableLink({ cable })]);

  function watch(query, variables) {
    const seen = [];
    const subscription = client.subscribe({ query: gql(query), variables, fetchPolicy: 'no-cache' }).subscribe({
      next: ({ data }) => seen.push(data),
      error: (error) => seen.push(error.graphQLErrors[0].extensions.code),
      complete: () => seen.push('complete'),
    });
    /** `next` gives an event's data, an error's code, or "complete". */
    return { seen, next: () => eventually('an event', () => seen.shift()), stop: () => subscription.unsubscribe() };
  }
  return { cable, client, watch };
}
