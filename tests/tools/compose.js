// compose.js NAME=URL...: prints the supergraph of running subgraphs, as Apollo's composition library makes it.
import { compose } from '../e2e/lib/compose.js';
import { fetchSdl } from '../e2e/lib/service.js';

async function readSubgraph(argument) {
  const [, name, url] = argument.match(/^([^=]+)=(https?:.+)$/) ?? [];
  if (!name) throw new Error(`expected NAME=URL, not "${argument}"`);
  try {
    return [name, { url, sdl: await fetchSdl(url) }];
  } catch (error) {
    throw new Error(`${name} at ${url}: ${(error.cause ?? error).message}`);
  }
}

try {
  const subgraphs = await Promise.all(process.argv.slice(2).map(readSubgraph));
  if (subgraphs.length === 0) throw new Error('usage: compose.js NAME=URL...');
  process.stdout.write(compose(Object.fromEntries(subgraphs)));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
