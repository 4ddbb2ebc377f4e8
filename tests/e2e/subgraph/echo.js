// One subgraph that gives back what it is sent, for tests about how it is reached.
import assert from 'node:assert/strict';
import { compose, startRouter, startSubgraph } from '../lib/index.js';

export const ECHO = {
  sdl: 'type Query { echo(text: String): String } type Mutation { store(text: String): String }',
  resolvers: { Query: { echo: (_, { text }) => text }, Mutation: { store: (_, { text }) => text } },
};
export const QUERY = 'query($text: String) { echo(text: $text) }';
export const MUTATION = 'mutation($text: String) { store(text: $text) }';

/**
 * Gives `{ subgraph, router, echo, store }`. The last two take a text and headers, and give what came back or
 * the error's message. `server` adds to the options of `startSubgraph`, `shaping` is `traffic_shaping.all`,
 * `url` changes the subgraph's URL, and the rest are options of `startRouter`.
 */
export async function startEcho(t, { server, shaping = {}, url = (own) => own, config, ...options } = {}) {
  const subgraph = await startSubgraph(t, { ...ECHO, ...server });
  const router = await startRouter(t, {
    supergraph: compose({ echo: { sdl: ECHO.sdl, url: url(subgraph.url) } }),
    config: { include_subgraph_errors: { all: true }, traffic_shaping: { all: shaping }, ...config },
    ...options,
  });
  const send = (operation) => async (text = 'hello', headers = {}) => {
    const { data, errors } = await router.query(operation, { text }, headers);
    const [value] = Object.values(data);
    assert.equal(value === null, Boolean(errors));
    return errors ? `${errors[0].extensions.code}: ${errors[0].message} ${errors[0].extensions.reason}` : value;
  };
  return { subgraph, router, echo: send(QUERY), store: send(MUTATION) };
}

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

/** Runs the subtests that `declare` names with its argument, all at once. */
export const together = (declare) => (t) => {
  const subtests = [];
  declare((name, body) => subtests.push(t.test(name, body)));
  return Promise.all(subtests);
};

const starts = [];

/** Makes `start` also wait for the others under way. They block this process, which would hold up a timed answer. */
export const inStep = (start) => async (...args) => {
  const starting = start(...args);
  starts.push(starting);
  await starting;
  await Promise.allSettled(starts);
  return starting;
};
