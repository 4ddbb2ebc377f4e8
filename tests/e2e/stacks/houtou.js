// Answers operations on schema.graphql with the faults of GraphQL::Houtou 0.05, which Debian does not package.
import { buildSchema, getArgumentValues, getDirectiveValues, getOperationAST, getVariableValues, GraphQLIncludeDirective, Kind, parse } from 'graphql';
import { SDL } from './operations.js';

const SCHEMA = buildSchema(SDL);
const ITEMS = [{ __typename: 'Book', id: 'b', title: 'Emma' }, { __typename: 'Film', id: 'f', minutes: 90 }];
const ROOT = { __typename: 'Query', items: ITEMS, nodes: ITEMS };

/** Only a condition on the object's own type matches, and fields with one response key are not merged. */
function collect({ selections }, object, document) {
  return selections.flatMap((selection) => {
    if (selection.kind === Kind.FIELD) return [selection];
    const fragment = selection.selectionSet ? selection : document.definitions.find(({ name }) => name?.value === selection.name.value);
    const condition = fragment.typeCondition?.name.value ?? object.__typename;
    return condition === object.__typename ? collect(fragment.selectionSet, object, document) : [];
  });
}

function writeValue(field, object, request) {
  const name = field.name.value;
  if (name === 'echo') return JSON.stringify(JSON.stringify(getArgumentValues(SCHEMA.getQueryType().getFields().echo, field, request.variables)));
  if (!field.selectionSet) return JSON.stringify(object[name]);
  return `[${object[name].map((item) => writeObject(field.selectionSet, item, request))}]`;
}

/** Every field but the first gets a comma, whether or not anything was written before it. */
function writeObject(selectionSet, object, request) {
  const members = collect(selectionSet, object, request.document).map((field, index) => {
    if (getDirectiveValues(GraphQLIncludeDirective, field, request.variables)?.if === false) return '';
    return `${index ? ',' : ''}"${(field.alias ?? field.name).value}":${writeValue(field, object, request)}`;
  });
  return `{${members.join('')}}`;
}

export function answerLikeHoutou({ request, send }) {
  const document = parse(request.query);
  const operation = getOperationAST(document, request.operationName);
  if (!operation) return send({ errors: [{ message: 'no such operation' }] }, 400);
  const variables = getVariableValues(SCHEMA, operation.variableDefinitions, request.variables ?? {}).coerced;
  return send(`{"data":${writeObject(operation.selectionSet, ROOT, { document, variables })}}`);
}
