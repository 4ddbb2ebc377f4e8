import { composeServices } from '@apollo/composition';
import { parse } from 'graphql';

const FEDERATION_LINK = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: [
  "@key", "@shareable", "@external", "@requires", "@provides", "@override", "@inaccessible", "@tag",
  "@interfaceObject", "@context", "@fromContext"])`;

export class CompositionError extends Error {}

export const linked = (sdl) => (sdl.includes('@link') ? sdl : `${FEDERATION_LINK}\n${sdl}`);

/** Composes `{ NAME: { sdl, url } }` into supergraph text. SDL with no `@link` of its own gets Federation 2's. */
export function compose(subgraphs) {
  const services = Object.entries(subgraphs).map(([name, { sdl, url = `http://127.0.0.1:1/${name}` }]) => ({
    name,
    url,
    typeDefs: parse(linked(sdl)),
  }));
  const { errors, supergraphSdl } = composeServices(services);
  if (errors) throw new CompositionError(`composition failed:\n${errors.map(({ message }) => message).join('\n')}`);
  return `${supergraphSdl}\n`;
}
