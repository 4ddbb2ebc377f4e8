// The Perl kit's cache tags, through a supergraph that the binary composed from the @link that the kit wrote.
import assert from 'node:assert/strict';
import test from 'node:test';
import { ROOT, runRouter, startRouter, startStarman, tempFile } from '../lib/index.js';

const APP = String.raw`
  use v5.36;
  use lib '${ROOT}/configs/kits/perl/lib';
  use GraphQL::Subgraph qw(cache_tag invalidate);
  my %reads;
  GraphQL::Subgraph->new(
      sdl => 'type Query { total: Int } type Mutation { evict(tag: String!): Int }
          type Product @key(fields: "upc") @cacheTag(format: "product-{$key.upc}") { upc: ID!, reads: Int }',
      root => {
          total => sub (@) { cache_tag('totals'); return ++$reads{total} },
          evict => sub ($args, @) { invalidate({ kind => 'cache_tag', subgraphs => ['stock'], cache_tag => $args->{tag} }); return 1 },
      },
      entities   => { Product => sub ($keys, @) { return [ map { { upc => $_->{upc}, reads => ++$reads{ $_->{upc} } } } @$keys ] } },
      cache_tags => { Product => sub ($product, @) { return "shelf-$product->{upc}" } },
  )->to_app;`;
const CATALOG = String.raw`
  use lib '${ROOT}/configs/kits/perl/lib';
  use GraphQL::Subgraph;
  GraphQL::Subgraph->new(
      sdl  => 'type Query { products: [Product] } type Product { upc: ID! } extend type Product @key(fields: "upc")',
      root => { products => [ { upc => 1 }, { upc => 2 } ] },
  )->to_app;`;

test('each kind of tag evicts what it is on, and nothing else', async (t) => {
  const [stock, catalog] = await Promise.all([APP, CATALOG].map((source) => startStarman(t, tempFile('app.psgi', source), { args: ['--workers', '1'] })));
  const { status, stdout: supergraph, stderr } = await runRouter(['compose', '--subgraph', `stock=${stock.url}`, '--subgraph', `catalog=${catalog.url}`]);
  assert.equal(status, 0, stderr);
  const rule = { ttl: '1h', scope: 'public' };
  const config = { response_cache: { enabled: true, subgraph: { subgraphs: { stock: { rules: { Product: rule, 'Query.total': rule } } } } } };
  const router = await startRouter(t, { supergraph, config });

  for (const [tag, expected] of [['none', [1, 1, 1]], ['none', [1, 1, 1]], ['totals', [2, 1, 1]], ['product-1', [2, 2, 1]], ['shelf-2', [2, 2, 2]]]) {
    await router.data('mutation ($tag: String!) { evict(tag: $tag) }', { tag });
    const { total, products } = await router.data('{ total products { reads } }');
    assert.deepEqual([total, ...products.map(({ reads }) => reads)], expected, tag);
  }
});
