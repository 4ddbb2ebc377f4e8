import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { ROOT } from './files.js';

const require = createRequire(import.meta.url);

// `npm ci` empties this folder, so no result outlives the version of the composer that made it.
const CACHE = `${ROOT}tests/node_modules/.cache/compositions`;

const FEDERATION_LINK = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: [
  "@key", "@shareable", "@external", "@requires", "@provides", "@override", "@inaccessible", "@tag",
  "@interfaceObject", "@context", "@fromContext"])`;

export class CompositionError extends Error {}

export const linked = (sdl) => (sdl.includes('@link') ? sdl : `${FEDERATION_LINK}\n${sdl}`);

/** Loading and running Apollo's composer takes longer than most tests, so all processes share its results on disk. */
function composeOnce(services) {
  const file = `${CACHE}/${createHash('sha256').update(JSON.stringify(services)).digest('hex')}.json`;
  if (!existsSync(file)) {
    const parsed = services.map(({ sdl, ...service }) => ({ ...service, typeDefs: require('graphql').parse(sdl) }));
    const { errors, supergraphSdl } = require('@apollo/composition').composeServices(parsed);
    mkdirSync(CACHE, { recursive: true });
    writeFileSync(`${file}.${process.pid}`, JSON.stringify({ errors: errors?.map(({ message }) => message), supergraphSdl }));
    renameSync(`${file}.${process.pid}`, file);
  }
  return JSON.parse(readFileSync(file, 'utf8'));
}

/** Composes `{ NAME: { sdl, url } }` into supergraph text. SDL with no `@link` of its own gets Federation 2's. */
export function compose(subgraphs) {
  const entries = Object.entries(subgraphs);
  // Ports differ from run to run, so the URLs go in afterwards.
  const { errors, supergraphSdl } = composeOnce(entries.map(([name, { sdl }], index) => ({ name, url: `URL_${index}`, sdl: linked(sdl) })));
  if (errors) throw new CompositionError(`composition failed:\n${errors.join('\n')}`);
  const urls = entries.map(([name, { url = `http://127.0.0.1:1/${name}` }]) => url);
  return `${supergraphSdl.replace(/"URL_(\d+)"/g, (_, index) => JSON.stringify(urls[index]))}\n`;
}
