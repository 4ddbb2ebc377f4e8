// Subscriptions from real Ruby and Perl servers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { asSubgraph, eventually, ROOT, startGraph, startPuma, startStarman } from './lib/index.js';
import { COMPLETE, freePort, subscribe } from './subscriptions/client.js';

const CATALOG = {
  sdl: 'type Query { first: Product } type Product @key(fields: "upc") { upc: ID!, name: String }',
  resolvers: { Product: { name: ({ upc }) => `Product ${upc}` } },
};

test('ActionCable with graphql-ruby, and callbacks from Starman', async (t) => {
  const [chat, stock, port] = await Promise.all([
    asSubgraph(startPuma(t, `${ROOT}/tests/e2e/subscriptions/cable.ru`)),
    asSubgraph(startStarman(t, `${ROOT}/configs/examples/callbacks.psgi`, { args: ['--workers', '1'] })),
    freePort(t),
  ]);
  const mode = {
    passthrough: { subgraphs: { chat: { protocol: 'actioncable' } } },
    callback: { public_url: `http://127.0.0.1:${port}/callback`, heartbeat_interval: 'disabled' },
  };
  const config = {
    subscription: { mode },
    include_subgraph_errors: { all: true },
    headers: { subgraphs: { chat: { request: [{ propagate: { named: 'x-origin', rename: 'origin' } }] } } },
  };
  const { router } = await startGraph(t, { chat, stock, catalog: CATALOG }, { config, listen: `127.0.0.1:${port}` });
  const said = (context, room, headers) => subscribe(context, router, 'subscription ($room: String!) { said(room: $room) }', { variables: { room }, headers });

  /** ActionCable does not say when it has begun to listen, so this speaks until it is heard. */
  async function sayUntilHeard(stream, room, text) {
    let heard;
    stream.next().then((event) => (heard = event));
    await eventually('an event', async () => heard || !(await chat.data('query ($room: String, $text: String!) { say(room: $room, text: $text) }', { room, text })));
    return heard;
  }

  await t.test('the placeholder is no event, and a client that leaves closes the socket', async (t) => {
    const stream = await said(t, '<é> "\\"');
    assert.deepEqual(await sayUntilHeard(stream, '<é> "\\"', 'Hi'), { data: { said: 'Hi in <é> "\\"' } });
    stream.close();
    for (const field of ['plain', 'strict']) {
      const other = await subscribe(t, router, `subscription { ${field} }`);
      assert.deepEqual(await sayUntilHeard(other, undefined, 'Hi'), { data: { [field]: 'Hi' } });
      other.close();
    }
    await eventually('no sockets', async () => (await chat.data('{ openConnections }')).openConnections === 0);
  });

  await t.test('a first value is an event, and unsubscribing completes the stream', async (t) => {
    const stream = await said(t, 'lobby');
    assert.deepEqual(await stream.next(), { data: { said: 'Welcome' } });
    assert.equal(await sayUntilHeard(stream, 'lobby', 'goodbye'), COMPLETE);
  });

  await t.test('an error while subscribing ends the stream, as does an origin that Rails refuses', async (t) => {
    const [refusal, ...more] = await (await said(t, 'forbidden')).rest();
    assert.deepEqual([refusal.errors[0].message, more], ['Not for you', []]);
    const [{ errors }] = await (await said(t, 'hall', { 'x-origin': 'http://elsewhere.invalid' })).rest();
    assert.match(errors[0].message, /handshake with status 404/);
  });

  await t.test('one Starman worker serves a subscription and other requests', async (t) => {
    const subscribers = async () => (await router.data('{ subscriberCount }')).subscriberCount;
    const restock = (count) => router.data('mutation ($count: Int!) { restock(upc: "7", count: $count) { count } }', { count });
    const stream = await subscribe(t, router, 'subscription { restocked { count product { name } } }');
    await eventually('a subscriber', subscribers);
    for (const count of [1, 2]) {
      await restock(count);
      assert.deepEqual(await stream.next(), { data: { restocked: { count, product: { name: 'Product 7' } } } });
    }
    stream.close();
    await eventually('the release', async () => (await restock(3), (await subscribers()) === 0));
  });
});
