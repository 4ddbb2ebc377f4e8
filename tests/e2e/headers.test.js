import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startShop } from './lib/index.js';

const JOIN = '{ me { name reviews { body } } }';
const OWN = ['accept', 'accept-encoding', 'connection', 'content-length', 'content-type', 'host'];

/** The header lines of a subgraph's last request, but for those that the router always writes. */
function forwardedTo({ requests }) {
  const { rawHeaders } = requests.at(-1);
  const lines = rawHeaders.flatMap((name, i) => (i % 2 ? [] : [[name.toLowerCase(), rawHeaders[i + 1]]]));
  const names = lines.map(([name]) => name);
  for (const name of OWN) assert.equal(names.indexOf(name), names.lastIndexOf(name), `${name} is sent twice`);
  return lines.filter(([name]) => !OWN.includes(name)).map((line) => line.join(': '));
}

const answerWith = (headers) => async ({ execute, send }) => send(await execute(), 200, headers);
const valuesOf = (response, wanted) => response.headerLines.flatMap(([name, value]) => (name === wanted ? [value] : []));

test('no header passes by default', async (t) => {
  const { router, subgraphs } = await startShop(t);
  subgraphs.accounts.behave(answerWith({ 'set-cookie': 'a=1' }));
  const response = await router.post({ query: JOIN }, { authorization: 'Bearer secret', cookie: 'a=1' });
  assert.deepEqual(forwardedTo(subgraphs.accounts), []);
  assert.deepEqual(valuesOf(response, 'set-cookie'), []);
});

test('request rules', async (t) => {
  const config = `
headers:
  all:
    request:
      - propagate: {matching: .*}
      - remove: {named: cookie}
      - insert: {name: x-user-id, path: .variables.user}
  subgraphs:
    reviews:
      request:
        - remove: {matching: ^auth}
        - propagate: {named: x-locale, rename: x-language, default: en}
        - insert: {name: host, value: reviews.internal}
        - insert: {name: x-api-key, value: "\${env.REVIEWS_KEY}"}
`;
  const { router, subgraphs } = await startShop(t, { config, env: { REVIEWS_KEY: 'k3y' } });

  await t.test("a subgraph's own follow those for all", async () => {
    await router.data(JOIN, {}, { Authorization: 'Bearer t', Cookie: 'a=1', 'X-Api-Key': 'mine' });
    assert.deepEqual(forwardedTo(subgraphs.accounts), ['authorization: Bearer t', 'x-api-key: mine']);
    assert.deepEqual(forwardedTo(subgraphs.reviews), ['x-language: en', 'x-api-key: k3y']);
    assert.equal(subgraphs.reviews.requests[0].headers.host, 'reviews.internal');
  });
  await t.test('a pattern skips hop-by-hop headers, Proxy and names with an underscore', async () => {
    const skipped = { connection: 'x-hop', 'x-hop': '1', te: 'trailers', proxy: 'a', x_user_id: '1', 'x-user-id': '1' };
    await router.data(JOIN, {}, { ...skipped, 'x-kept': '1' });
    assert.deepEqual(forwardedTo(subgraphs.accounts), ['x-kept: 1']);
  });
  await t.test('a value from the body cannot start a new header', async () => {
    const query = 'query ($user: String) { echo(text: $user) }';
    await router.data(query, { user: '7' });
    assert.deepEqual(forwardedTo(subgraphs.accounts), ['x-user-id: 7']);
    await router.data(query, { user: '7\r\nx-admin: true' });
    assert.deepEqual(forwardedTo(subgraphs.accounts), []);
  });
});

test('response rules', async (t) => {
  const response = [{ propagate: { matching: '.*' } }, { remove: { named: 'x-runtime' } }];
  const { router, subgraphs } = await startShop(t, { config: { headers: { all: { response } } } });
  const cookies = ['a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT', 'b=2'];
  subgraphs.accounts.behave(answerWith({ 'set-cookie': cookies, 'cache-control': 'private, max-age=60', 'x-runtime': '1' }));
  subgraphs.reviews.behave(answerWith({ 'set-cookie': 'c=3', 'cache-control': 'public, max-age=30' }));

  await t.test('cookies stay apart, and Cache-Control becomes the strictest', async () => {
    const answer = await router.post({ query: JOIN });
    assert.equal(answer.json.data.me.name, 'Ada');
    assert.deepEqual(valuesOf(answer, 'set-cookie'), [...cookies, 'c=3']);
    assert.deepEqual(valuesOf(answer, 'cache-control'), ['private, max-age=30']);
    assert.deepEqual(valuesOf(answer, 'x-runtime'), []);
    for (const name of ['content-type', 'content-length', 'date']) assert.equal(valuesOf(answer, name).length, 1, name);
  });
  await t.test('a mutation or a partial response is not stored', async () => {
    const mutated = await router.post({ query: 'mutation { addReview(body: "Fine") { id } }' });
    assert.equal(mutated.headers['cache-control'], 'no-store');
    subgraphs.reviews.behaveOnce(({ send }) => send('Oops', 500, { 'cache-control': 'max-age=60' }));
    assert.equal((await router.post({ query: JOIN })).headers['cache-control'], 'no-store');
  });
});
