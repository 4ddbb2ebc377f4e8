// Rails and Perl behind the router alone, with the config and the Ruby that docs/ruby.md shows.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import test from 'node:test';
import { connectCable } from '../inbound/cable.js';
import { ROOT, asSubgraph, eventually, startGraph, startPuma, startStarman, tempFile } from '../lib/index.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { HEADERS, single } from '../uploads/forms.js';

const HOST = 'shop.example.com';
const ROUTER_SECRET = randomBytes(16).toString('hex');
const ME = '{ me { email orders } myOrders }';

const recipe = readFileSync(join(ROOT, 'docs/ruby.md'), 'utf8').split(/^## /m).find((section) => section.startsWith('In production'));
const blocksOf = (language) => [...recipe.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm'))].map((match) => match[1]).join('\n');
const here = (name) => join(ROOT, 'tests/e2e/rails', name);

test('a Rails shop needs no second proxy', async (t) => {
  const [rails, orders] = await Promise.all([
    startPuma(t, here('config.ru'), { env: { RAILS_ENV: 'production', ROUTER_SECRET, RECIPE: blocksOf('ruby') } }),
    asSubgraph(startStarman(t, here('app.psgi'), { args: ['--workers', '2'] })),
  ]);

  // Each guard is on, and turns away a request that the router has not dressed.
  const dress = { host: HOST, 'x-forwarded-proto': 'https', 'x-router-secret': ROUTER_SECRET };
  const askRails = (change) => rails.post({ query: '{ _service { sdl } }' }, { ...dress, ...change });
  for (const [change, status] of [[{ host: 'other.example' }, 403], [{ 'x-forwarded-proto': 'http' }, 308], [{ 'x-router-secret': 'guess' }, 422]])
    assert.equal((await askRails(change)).status, status);
  const accounts = { url: rails.url, sdl: (await askRails()).json.data._service.sdl };

  const authority = createAuthority('shop');
  const { cert, key } = createCertificate(authority, `DNS:${HOST}`);
  const files = { 'tls.crt': cert, 'tls.key': key, secret: ROUTER_SECRET };
  const config = blocksOf('yaml').replace(/(?<=\$\{file\.)[^}]*\/([^}]+)/g, (_, name) => tempFile(name, files[name]));
  const { router } = await startGraph(t, { accounts, orders }, { config, env: { RAILS_URL: new URL(rails.url).origin } });
  const tls = { servername: HOST, ca: authority.cert };

  /** A page of the shop, with its cookie jar. */
  function openBrowser() {
    const headers = { host: HOST, origin: `https://${HOST}` };
    async function post(body, more) {
      const request = https.request({ ...router.address, ...tls, agent: false, method: 'POST', path: '/graphql', headers: { ...headers, ...more } });
      const [response] = await once(request.end(body), 'response');
      const [line] = response.headers['set-cookie'] ?? [];
      if (line) {
        assert.match(line, /^_shop_session=.*secure/i);
        [headers.cookie] = line.split(';');
      }
      const result = JSON.parse(await text(response));
      assert.deepEqual(Object.keys(result), ['data'], `${JSON.stringify(result)}\n${router.log}\n${rails.child.log}`);
      return result.data;
    }
    return { headers, post, ask: (query) => post(JSON.stringify({ query }), { 'content-type': 'application/json' }) };
  }
  const [ada, bob] = [openBrowser(), openBrowser()];
  const NOBODY = { me: null, myOrders: null };

  assert.deepEqual(await ada.ask(ME), NOBODY);
  await ada.ask('mutation { logIn(name: "ada") }');
  await bob.ask('mutation { logIn(name: "bob") }');
  const { cookie } = ada.headers;
  assert.deepEqual(await ada.ask(ME), { me: { email: 'ada@example.com', orders: ['lamp'] }, myOrders: ['lamp'] });
  assert.deepEqual(await bob.ask(ME), { me: { email: 'bob@example.com', orders: ['desk', 'chair'] }, myOrders: ['desk', 'chair'] });
  assert.equal(ada.headers.cookie, cookie, 'a query must leave the cookie, and so the verdict, as it is');
  assert.deepEqual(await openBrowser().post(JSON.stringify({ query: ME }), { 'content-type': 'application/json', 'x-user-id': 'ada' }), NOBODY);

  const picture = randomBytes(300_000);
  const avatar = `me.png ${createHash('sha256').update(picture).digest('hex')}`;
  const upload = (name = 'me.png') => ada.post(single(picture, 'mutation($file: Upload!) { setAvatar(file: $file) { avatar orders } }', name, 'image/png'), HEADERS);
  assert.deepEqual(await upload(), { setAvatar: { avatar, orders: ['lamp'] } });

  const changes = connectCable(t, router, { scheme: 'wss', ...tls, headers: { ...ada.headers } }).watch('subscription { avatarChanged { avatar orders } }');
  // Rails does not say when its stream has begun.
  await eventually('an event', async () => (await upload()) && changes.seen.length > 0);
  assert.deepEqual(await changes.next(), { avatarChanged: { avatar, orders: ['lamp'], __typename: 'User' } });

  const stolen = openBrowser();
  stolen.headers.cookie = ada.headers.cookie;
  assert.deepEqual((await stolen.ask(ME)).myOrders, ['lamp']);
  await ada.ask('mutation { logOut }');
  assert.deepEqual([await stolen.ask(ME), await ada.ask(ME)], [NOBODY, NOBODY]);
  assert.deepEqual((await bob.ask(ME)).myOrders, ['desk', 'chair']);

  // Rails goes on sending the user's events to the socket of the session that has ended.
  await ada.ask('mutation { logIn(name: "ada") }');
  await upload('later.png');
  await eventually("the subscription's end", () => changes.seen.includes('SUBSCRIPTION_JWT_EXPIRED'));
  assert.doesNotMatch(JSON.stringify(changes.seen), /later/);
});
