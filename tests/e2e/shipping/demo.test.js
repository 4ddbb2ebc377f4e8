import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { asSubgraph, compose, Connection, defer, eventually, holdPort, postRequest, ROOT, runRouter, startPuma, startRouter, startStarman, tempFile } from '../lib/index.js';
import { Child } from '../lib/process.js';
import { BINARY } from '../lib/router.js';
import { lastCode, subscribe } from '../subscriptions/client.js';

const DEMO = `${ROOT}/configs/demo`;
const supergraph = readFileSync(`${DEMO}/supergraph.graphql`, 'utf8');

test('the demo graph', async (t) => {
  const [products, inventory] = await Promise.all([
    asSubgraph(startPuma(t, `${DEMO}/products/config.ru`)),
    asSubgraph(startStarman(t, `${DEMO}/inventory/app.psgi`)),
  ]);
  const env = { PRODUCTS_PORT: products.port, INVENTORY_PORT: inventory.port };
  const router = await startRouter(t, { supergraph, config: readFileSync(`${DEMO}/router.yaml`, 'utf8'), env });

  await t.test('its supergraph is current', () => {
    const composed = compose({
      products: { sdl: products.sdl, url: 'http://127.0.0.1:4001/graphql' },
      inventory: { sdl: inventory.sdl, url: 'http://127.0.0.1:4002/graphql' },
    });
    assert.equal(supergraph, composed, 'compose configs/demo/supergraph.graphql again, with tests/tools/compose.js');
  });

  await t.test('the doctor finds both healthy', async () => {
    const { status, stdout } = await runRouter(['doctor', '-s', router.files.supergraph, '-c', router.files.config, '--timeout', '30s'], { env });
    assert.equal(status, 0, stdout);
    assert.match(stdout, /^inventory at[^]*Federation 2[^]*6 fields and 1 key[^]*^products at[^]*Federation 2[^]*11 fields and 1 key/m);
    assert.doesNotMatch(stdout, /^ {2}note/m);
    assert.match(stdout, /It takes subscriptions by actioncable/);
  });

  await t.test('the doctor finds what keeps ActionCable from working', async () => {
    for (const [passthrough, problem] of [
      [{}, /by graphql_ws: .*Rails needs protocol: actioncable/],
      [{ protocol: 'actioncable', path: '/socket' }, /by actioncable: .*Is its/],
    ]) {
      const config = { override_subgraph_url: { products: products.url, inventory: inventory.url }, subscription: { mode: { passthrough: { all: passthrough } } } };
      const { status, stdout } = await runRouter(['doctor', '-s', router.files.supergraph, '-c', tempFile('r.yaml', JSON.stringify(config)), '--timeout', '30s']);
      assert.match(stdout, problem);
      assert.equal(status, 1);
    }
  });

  await t.test('Perl gets the weights that it requires from Ruby', async () => {
    assert.deepEqual(await router.data('{ products { name inStock slow: shippingCost fast: shippingCost(express: true) } }'), {
      products: [
        { name: 'Coffee grinder', inStock: 15, slow: 360, fast: 960 },
        { name: 'Café glasses', inStock: 40, slow: 135, fast: 360 },
        { name: 'Iron teapot', inStock: 7, slow: 570, fast: 1520 },
      ],
    });
  });

  await t.test('a query goes from Perl to Ruby and back', async () => {
    assert.deepEqual(await router.data('{ warehouses { city products { name shippingCost } } }'), {
      warehouses: [
        { city: 'Lisbon', products: [{ name: 'Coffee grinder', shippingCost: 360 }, { name: 'Café glasses', shippingCost: 135 }] },
        { city: 'Malmö', products: [{ name: 'Coffee grinder', shippingCost: 360 }, { name: 'Iron teapot', shippingCost: 570 }] },
      ],
    });
  });

  await t.test('a union holds entities', async () => {
    const query = '{ search(text: "tea") { ... on Category { name products { inStock } } ... on Product { upc inStock } } }';
    assert.deepEqual(await router.data(query), { search: [{ name: 'Tea', products: [{ inStock: 7 }] }, { upc: '3', inStock: 7 }] });
  });

  await t.test('a mutation takes an input object', async () => {
    const mutation = 'mutation($upc: ID!) { changePrice(input: {upc: $upc, price: 1500}) { price inStock } }';
    assert.deepEqual(await router.data(mutation, { upc: '2' }), { changePrice: { price: 1500, inStock: 40 } });
    assert.deepEqual(await router.data('{ products { price } }'), { products: [{ price: 4900 }, { price: 1500 }, { price: 6500 }] });

    const { data, errors } = await router.query(mutation, { upc: '9' });
    assert.deepEqual([data, errors.map(({ path }) => path)], [{ changePrice: null }, [['changePrice']]]);
  });

  await t.test('a subscription comes from Ruby by ActionCable, with a field from Perl', async (t) => {
    const stream = await subscribe(t, router, 'subscription { priceChanged { name price inStock } }');
    // ActionCable does not say when it has begun to listen.
    let event;
    const first = stream.next().then((value) => (event = value));
    await eventually('an event', async () => event || !(await router.data('mutation { changePrice(input: {upc: 3, price: 5900}) { upc } }')));
    assert.deepEqual(await first, { data: { priceChanged: { name: 'Iron teapot', price: 5900, inStock: 7 } } });
  });

  await t.test('without Perl, the fields from Ruby remain', async () => {
    await inventory.stop();
    const { data, errors } = await router.query('{ search(text: "iron") { ... on Product { name inStock } } }');
    assert.deepEqual(data, { search: [{ name: 'Iron teapot', inStock: null }] });
    assert.equal(errors[0].extensions.code, 'SUBREQUEST_HTTP_ERROR');
  });

  await t.test('without Ruby, a subscription ends', async (t) => {
    const stream = await subscribe(t, router, 'subscription { priceChanged { upc } }');
    await products.stop();
    assert.equal(await lastCode(stream), 'SUBREQUEST_WEBSOCKET_ERROR');
  });
});

const FRAGILE_PERL = `
  use v5.36;
  use lib '${ROOT}/configs/kits/perl/lib';
  use GraphQL::Subgraph;
  my $find = sub ($key) { return $key->{upc} eq '2' ? GraphQL::Error->new(message => 'Broken') : $key->{upc} eq '4' ? undef : $key };
  my $products = sub ($keys, @) { return [ map { $find->($_) } @$keys ] };
  GraphQL::Subgraph->new(sdl => 'type Product @key(fields: "upc") { upc: ID }', entities => { Product => $products })->to_app;`;
const FRAGILE_RUBY = `
  require '${DEMO}/products/cable'
  require '${DEMO}/products/endpoint'
  require '${DEMO}/products/schema'
  ProductType.define_singleton_method(:resolve_reference) do |key, _|
    key['upc'] == '2' ? raise('Broken') : PRODUCTS.find { |product| product.upc == key['upc'] }
  end
  run Endpoint.new(ProductsSchema)`;

for (const [language, start, file, source] of [['Perl', startStarman, 'app.psgi', FRAGILE_PERL], ['Ruby', startPuma, 'config.ru', FRAGILE_RUBY]]) {
  test(`in ${language}, an entity that fails takes no other with it`, async (t) => {
    const subgraph = await start(t, tempFile(file, source));
    const representations = ['1', '2', '3', '4'].map((upc) => ({ __typename: 'Product', upc }));
    const { data, errors } = await subgraph.query('query($representations: [_Any!]!) { _entities(representations: $representations) { ... on Product { upc } } }', { representations });
    assert.deepEqual([data, errors.map(({ path }) => path.join())], [{ _entities: [{ upc: '1' }, null, { upc: '3' }, null] }, ['_entities,1']]);
  });
}

async function runDemo(t, args, taken) {
  const ports = {};
  const held = [];
  for (const name of ['ROUTER_PORT', 'PRODUCTS_PORT', 'INVENTORY_PORT']) {
    const { port, release } = await holdPort(t);
    ports[name] = port;
    if (name !== taken) held.push(release);
  }
  await Promise.all(held.map((release) => release()));
  const demo = new Child([`${DEMO}/run.sh`, ...args], { env: { ...process.env, ...ports, ROUTER: BINARY } });
  defer(t, () => demo.killGroup());
  return { demo, ports };
}

async function assertEndsCleanly(demo, ports) {
  assert.deepEqual(await demo.waitForExit(), { status: 0, signal: null }, demo.log);
  for (const port of Object.values(ports)) await assert.rejects(Connection.open({ host: '127.0.0.1', port }), /ECONNREFUSED/);
}

test('the demo with --once prints an answer and leaves nothing behind', async (t) => {
  const { demo, ports } = await runDemo(t, ['--once']);
  await assertEndsCleanly(demo, ports);
  assert.match(demo.stdout, /\{"name":"Café glasses","price":1800,"inStock":40,"shippingCost":135\}/);
});

test('the demo serves its curl line until Ctrl-C', async (t) => {
  const { demo, ports } = await runDemo(t, []);
  const [, port, body] = await demo.waitForLog(/curl http:\/\/127\.0\.0\.1:(\d+)\/graphql .* -d '(.*)'\n[^]*Ctrl-C/);
  const { json } = await Connection.exchange({ host: '127.0.0.1', port: Number(port) }, postRequest(body));
  assert.equal(json.data.products[2].inStock, 7);
  demo.killGroup('SIGINT');
  await assertEndsCleanly(demo, ports);
});

test('the demo names a port that is taken', async (t) => {
  const { demo, ports } = await runDemo(t, [], 'INVENTORY_PORT');
  assert.equal((await demo.waitForExit()).status, 1);
  assert.match(demo.stderr, new RegExp(`port ${ports.INVENTORY_PORT} is taken.*make demo INVENTORY_PORT=`));
});
