import assert from 'node:assert/strict';
import test from 'node:test';
import { connectCable, createActionCableHandler } from './cable.js';
import { Socket } from './socket.js';
import { startWhoami } from '../auth/application.js';
import { gql } from '../lib/apollo-client.js';
import { eventually, startEventSubgraph, startGraph } from '../lib/index.js';

const LINK = 'extend schema @link(url: "https://specs.apollo.dev/federation/v2.3", import: ["@key"])';
const PRODUCTS = {
  sdl: `${LINK} type Product @key(fields: "upc") { upc: ID! }
    type Query { who: String  echo(text: String): String }  type Mutation { buy: Int }  type Subscription { changed(upc: ID): Product }`,
  resolvers: { Query: { who: (_, args, { headers }) => headers['x-user'], echo: (_, { text }) => text }, Mutation: { buy: () => 1 } },
};
const STOCK = { sdl: `${LINK} type Product @key(fields: "upc") { upc: ID! inStock: Int }`, resolvers: { Product: { inStock: ({ upc }) => upc * 10 } } };
const CHANGED = 'subscription Changed($upc: ID) { changed(upc: $upc) { inStock } }';

test('ActionCable to clients', async (t) => {
  const [products, whoami] = await Promise.all([startEventSubgraph(t, PRODUCTS), startWhoami(t)]);
  const { router } = await startGraph(t, { products, stock: STOCK }, {
    config: {
      server: { streams: { heartbeat_interval: '50ms', websocket: { max_operations: 3 }, actioncable: { token_parameter: 'token' } } },
      authentication: { router: { external: { url: whoami.url, timeout: '30s' } } },
      authorization: { require_authentication: true },
      headers: { all: { request: [{ insert: { name: 'x-user', from_claim: 'sub' } }] } },
    },
  });
  const { id, headers } = whoami.signIn({ sub: 'ada' });
  const openRaw = async (options, path = '/cable') => {
    const socket = await Socket.open(t, { url: router.url.replace('/graphql', path) }, { protocol: 'actioncable-v1-json', headers, ...options });
    const identifierOf = (name, channel = 'GraphqlChannel') => JSON.stringify({ channel, channelId: name });
    return Object.assign(socket, {
      command: (command, name, data, channel) => socket.send({ command, identifier: identifierOf(name, channel), data: data && JSON.stringify(data) }),
      type: async () => (await socket.next()).type,
    });
  };

  await t.test("graphql-ruby's link gets fields from every subgraph", async (step) => {
    const { client, watch } = connectCable(step, router, { headers });
    const [first, second] = [watch(CHANGED, { upc: '1' }), watch(CHANGED, { upc: '2' })];
    const sources = await products.waitForSubscriptions(2);
    for (const source of sources) source.push({ upc: source.args.upc });
    assert.deepEqual(await first.next(), { changed: { inStock: 10, __typename: 'Product' } });
    assert.equal((await second.next()).changed.inStock, 20);
    first.stop();
    (await products.waitForSubscriptions(1))[0].complete();
    assert.equal(await second.next(), 'complete');

    assert.deepEqual((await client.query({ query: gql('{ who }') })).data, { who: 'ada' });
    assert.deepEqual((await client.mutate({ mutation: gql('mutation { buy }') })).data, { buy: 1 });
    assert.equal(await watch('subscription { nothing }').next(), 'GRAPHQL_VALIDATION_FAILED');
  });

  await t.test("so does its handler for Relay, with a token in the URL", async (step) => {
    const { cable } = connectCable(step, router, { path: `/graphql?a=b&token=${id}` });
    const seen = [];
    const observer = { onNext: (result) => seen.push(result), onError: (errors) => seen.push(errors), onCompleted: () => seen.push('complete') };
    createActionCableHandler({ cable })({ name: 'Changed', text: CHANGED }, { upc: '3' }, {}, observer);
    const [source] = await products.waitForSubscriptions(1);
    source.push({ upc: '3' });
    source.complete();
    await eventually('the end', () => seen.includes('complete'));
    assert.deepEqual(seen, [{ data: { changed: { inStock: 30 } } }, 'complete']);
  });

  await t.test('a channel is confirmed once and after the welcome, and others are rejected', async () => {
    let answer;
    whoami.behaveOnce(({ send }) => (answer = () => send({ sub: 'bob' })));
    const socket = await openRaw({ headers: { cookie: 'sid=slow' }, protocol: [] });
    socket.command('subscribe', 'a');
    socket.command('message', 'a', { action: 'execute', query: 'query($t: String) { who echo(text: $t) }', variables: '{"t":"é\\""}', operationName: null });
    socket.command('subscribe', 'chat', undefined, 'ChatChannel');
    assert.equal(await socket.type(), 'reject_subscription');
    (await eventually('the call', () => answer))();
    assert.deepEqual([await socket.type(), await socket.type()], ['welcome', 'confirm_subscription']);
    assert.deepEqual((await socket.next()).message, { result: { data: { who: 'bob', echo: 'é"' } }, more: false });

    socket.command('message', 'unknown', { action: 'execute', query: 'mutation { buy }' });
    socket.command('message', 'a', { action: 'typing' });
    for (const name of ['a', 'b', 'c', 'd']) socket.command('subscribe', name);
    socket.command('unsubscribe', 'b');
    socket.command('subscribe', 'd');
    assert.deepEqual([await socket.type(), await socket.type(), await socket.type(), await socket.type()].map((type) => type.split('_')[0]), ['confirm', 'confirm', 'reject', 'confirm']);
    for (const [data, code] of [[{ query: '{ who }', variables: '{' }, 'INVALID_GRAPHQL_REQUEST'], [{}, 'MISSING_QUERY_STRING'], [{ operationId: 'web/abc' }, 'PERSISTED_QUERY_NOT_IN_LIST']]) {
      socket.command('message', 'a', { action: 'execute', ...data });
      const { result, more } = (await socket.next()).message;
      assert.deepEqual([result.errors[0].extensions.code, more], [code, false]);
    }
    await eventually('a ping', () => socket.heartbeats > 0);
  });

  await t.test('strangers, other sites and malformed messages are turned away', async () => {
    const stranger = await openRaw({ headers: {} }, '/cable?token=%0D%0Ax');
    assert.deepEqual(await stranger.next(), { type: 'disconnect', reason: 'unauthorized', reconnect: false });
    await assert.rejects(openRaw({ origin: 'https://evil.example' }), /403/);
    assert.equal((await router.post({ query: '{ who }' }, headers, '/cable')).status, 404);
    const long = JSON.stringify({ channel: 'x'.repeat(5000) });
    for (const message of ['{', [], { command: 'subscribe', identifier: {} }, { command: 'shout', identifier: '{}' }, { command: 'message', identifier: '{}', data: '[]' }, { command: 'subscribe', identifier: long }]) {
      const socket = await openRaw();
      assert.equal(await socket.type(), 'welcome');
      socket.send(message);
      assert.deepEqual([await socket.next(), (await socket.closed()).code], [{ type: 'disconnect', reason: 'invalid_request', reconnect: false }, 4400]);
    }
  });

  await t.test('a shutdown asks clients to come back, and fails no subscription', async () => {
    const socket = await openRaw();
    socket.command('subscribe', 'a');
    socket.command('message', 'a', { action: 'execute', query: CHANGED });
    await products.waitForSubscriptions(1);
    await router.stop();
    assert.deepEqual([await socket.type(), await socket.type()], ['welcome', 'confirm_subscription']);
    assert.deepEqual(await socket.next(), { type: 'disconnect', reason: 'server_restart', reconnect: true });
  });
});
