// Cuts a failing operation down while it keeps failing in the same way.
import { Kind, getOperationAST, parse, print, separateOperations, validate, visit } from 'graphql';

const MAX_RUNS = 300;

const replace = (document, target, replacement) => visit(document, { enter: (node) => (node === target ? replacement : undefined) });

/** Pairs of a node and something simpler (null: nothing), outermost first. */
function simplifications(document) {
  const edits = [];
  const fragment = (name) => document.definitions.find((d) => d.kind === Kind.FRAGMENT_DEFINITION && d.name.value === name);
  const remove = (node) => void edits.push([node, null]);
  visit(document, {
    SelectionSet(set) {
      const swap = (selection, others) => edits.push([set, { ...set, selections: set.selections.flatMap((s) => (s === selection ? others : [s])) }]);
      if (set.selections.length > 1) set.selections.forEach((selection) => swap(selection, []));
      for (const selection of set.selections) {
        if (selection.kind === Kind.INLINE_FRAGMENT) swap(selection, selection.selectionSet.selections);
      }
    },
    Field: (field) => void (field.alias && edits.push([field, { ...field, alias: undefined }])),
    FragmentSpread(spread) {
      const { typeCondition, selectionSet } = fragment(spread.name.value);
      edits.push([spread, { kind: Kind.INLINE_FRAGMENT, typeCondition, selectionSet, directives: spread.directives }]);
    },
    Directive: remove,
    Argument: remove,
    ObjectField: remove,
  });
  return edits;
}

/** The request for a document, less the operations, fragments and variables that it does not use. */
function tidy(document, { variables, operationName }) {
  const pruned = separateOperations(document)[getOperationAST(document, operationName).name?.value ?? ''];
  const used = new Set();
  visit(pruned, { VariableDefinition: () => false, Variable: (node) => void used.add(node.name.value) });
  const query = print(visit(pruned, { VariableDefinition: (node) => (used.has(node.variable.name.value) ? undefined : null) }));
  return { query, operationName, variables: Object.fromEntries(Object.entries(variables ?? {}).filter(([name]) => used.has(name))) };
}

export async function shrink(bench, outcome, worldName) {
  const { kind } = outcome.finding;
  let runs = MAX_RUNS;
  let best = outcome;
  for (let progress = true; progress && runs > 0;) {
    progress = false;
    for (let index = 0; runs > 0;) {
      const document = parse(best.request.query);
      const edit = simplifications(document)[index];
      if (!edit) break;
      const request = tidy(replace(document, ...edit), best.request);
      const worthRunning = request.query !== best.request.query && validate(bench.graph.api, parse(request.query)).length === 0;
      const attempt = worthRunning && runs-- ? await bench.run(request, worldName) : undefined;
      if (attempt?.finding?.kind === kind) [best, progress] = [attempt, true];
      else index++;
    }
  }
  return best;
}
