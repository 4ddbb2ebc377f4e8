import { buildASTSchema, isTypeDefinitionNode, isTypeExtensionNode, Kind, parse, validate } from 'graphql';

const MAX_DOCUMENTS = 1000;
const documentsBySchema = new WeakMap();

/** Parses and validates a query, or recalls the result, since validating is slow. Gives `{ document, errors }`. */
export function readDocument(schema, query) {
  if (!documentsBySchema.has(schema)) documentsBySchema.set(schema, new Map());
  const documents = documentsBySchema.get(schema);
  if (documents.size > MAX_DOCUMENTS) documents.clear();
  if (!documents.has(query)) {
    const document = parse(query);
    documents.set(query, { document, errors: validate(schema, document) });
  }
  return documents.get(query);
}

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
