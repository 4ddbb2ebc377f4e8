// What the kits' caches of documents save: a subgraph's CPU time for a fetch of entities, from request body to response body.
import { execFileSync } from 'node:child_process';
import { ROOT } from '../e2e/lib/files.js';

const ROUNDS = 9;
const QUERY = 'query($representations:[_Any!]!){_entities(representations:$representations){...on Product{name price}}}';
const STACKS = [['graphql-perl', 'perl', 'entities.pl'], ['graphql-ruby', 'ruby', 'entities.rb']];

const medianMs = (times) => (times.sort((a, b) => a - b)[times.length >> 1] / 1000).toFixed(2);

console.log('| Stack | Entities | Without the cache, ms | With it, ms |\n|---|---|---|---|');
for (const [stack, interpreter, script] of STACKS) {
  for (const [entities, requests] of [[1, 100], [100, 10]]) {
    const representations = Array.from({ length: entities }, (_, upc) => ({ __typename: 'Product', upc: `${upc}` }));
    const body = JSON.stringify({ query: QUERY, variables: { representations } });
    const times = execFileSync(interpreter, [`${ROOT}/tests/bench/kits/${script}`, body, ROUNDS, requests], { encoding: 'utf8' }).trim().split('\n').map(Number);
    const [without, cached] = [0, 1].map((side) => medianMs(times.filter((_, index) => index % 2 === side)));
    console.log(`| ${stack} | ${entities} | ${without} | ${cached} |`);
  }
}
