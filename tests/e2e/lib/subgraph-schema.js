import { buildASTSchema, isTypeDefinitionNode, isTypeExtensionNode, Kind, parse } from 'graphql';

/** An executable schema for a subgraph's SDL, with `_service` and `_entities`. */
export function buildSubgraphSchema(sdl, resolvers = {}) {
  const own = parse(sdl).definitions.filter(({ kind }) => kind !== Kind.SCHEMA_EXTENSION);
  const definitions = defineExtendedTypes([...own, ...parse(federationSdl(own)).definitions]);
  const schema = buildASTSchema({ kind: Kind.DOCUMENT, definitions }, { assumeValidSDL: true });

  const resolveEntity = async (representation, context) => {
    const { __typename } = representation;
    const resolve = resolvers[__typename]?.__resolveReference;
    const entity = resolve ? await resolve(representation, context) : representation;
    return entity && { __typename, ...entity };
  };
  const { _service, _entities } = schema.getQueryType().getFields();
  _service.resolve = () => ({ sdl });
  if (_entities) _entities.resolve = (_, { representations }, context) => representations.map((one) => resolveEntity(one, context));

  for (const [typeName, fields] of Object.entries(resolvers)) {
    for (const [name, resolve] of Object.entries(fields)) {
      if (name !== '__resolveReference') schema.getType(typeName).getFields()[name].resolve = resolve;
    }
  }
  return schema;
}

function federationSdl(definitions) {
  const entities = definitions
    .filter(({ kind, directives }) => kind.startsWith('ObjectType') && directives.some(({ name }) => name.value === 'key'))
    .map(({ name }) => name.value);
  const service = 'type _Service { sdl: String } extend type Query { _service: _Service! }';
  if (entities.length === 0) return service;
  return `${service} scalar _Any union _Entity = ${[...new Set(entities)].join(' | ')}
    extend type Query { _entities(representations: [_Any!]!): [_Entity]! }`;
}

/** Federation lets a subgraph extend a type that it never defines; graphql-js does not. */
function defineExtendedTypes(definitions) {
  const defined = new Set(definitions.filter(isTypeDefinitionNode).map(({ name }) => name.value));
  return definitions.map((node) => {
    if (!isTypeExtensionNode(node) || defined.has(node.name.value)) return node;
    defined.add(node.name.value);
    return { ...node, kind: node.kind.replace('Extension', 'Definition') };
  });
}
