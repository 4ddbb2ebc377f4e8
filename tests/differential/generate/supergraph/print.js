// Writes a draft out as `{ NAME: { sdl } }`.
import { LEAF_DEFINITIONS } from './fields.js';

function printField(draft, type, part, name) {
  const field = type.fields.get(name);
  const entry = part.fields.get(name);
  const onObject = type.kind !== 'interface' || part.isInterfaceObject;
  const shared = field.provided || field.isKey || type.kind === 'value' || draft.owners(type, field).length > 1;
  const directives = [
    entry.external && '@external',
    onObject && !entry.external && shared && '@shareable',
    entry.override && `@override(from: "${entry.override}")`,
    entry.requires && `@requires(fields: ${JSON.stringify(entry.requires)})`,
    entry.provides && `@provides(fields: ${JSON.stringify(entry.provides)})`,
    field.inaccessible && !entry.external && '@inaccessible',
  ];
  const fieldType = (entry.shape ?? field.shape).replace('*', field.target.name ?? field.target);
  return [`  ${name}${field.args}: ${fieldType}`, ...directives.filter(Boolean)].join(' ');
}

function printType(draft, type, subgraph) {
  const part = type.parts.get(subgraph);
  if (type.kind === 'union') return `union ${type.name} = ${[...part.members].map(({ name }) => name).join(' | ')}`;
  const interfaces = draft.ofKind('interface').filter((other) => other.parts.get(subgraph)?.members.has(type));
  const head = [
    type.kind === 'interface' && !part.isInterfaceObject ? 'interface' : 'type',
    type.name,
    interfaces.length > 0 && `implements ${interfaces.map(({ name }) => name).join(' & ')}`,
    part.isInterfaceObject && '@interfaceObject',
    ...part.keys.map(({ text, resolvable }) => `@key(fields: "${text}"${resolvable ? '' : ', resolvable: false'})`),
  ];
  return [`${head.filter(Boolean).join(' ')} {`, ...[...part.fields.keys()].map((name) => printField(draft, type, part, name)), '}'].join('\n');
}

export function printDraft(draft) {
  return Object.fromEntries(draft.subgraphs.flatMap((subgraph) => {
    const types = draft.types.filter((type) => type.parts.has(subgraph)).map((type) => printType(draft, type, subgraph));
    return types.length > 0 ? [[subgraph, { sdl: [LEAF_DEFINITIONS, ...types].join('\n') }]] : [];
  }));
}
