// Adds @defer to a valid operation, without changing what it selects.
import { Kind, TypeInfo, parse, print, visit, visitWithTypeInfo } from 'graphql';

const MAX_DEFERS = 10;
const directiveOf = (text) => parse(`{ ... ${text} { a } }`).definitions[0].selectionSet.selections[0].directives[0];

/** Returns the request with some fragments deferred, and some selections wrapped in, or repeated by, new ones. */
export function withDefers(api, request, random) {
  const rate = random.pick([0.1, 0.25, 0.5]);
  let count = 0;
  const nextDirective = () => {
    const given = [random.chance(0.5) && `label: "part ${count}"`, random.chance(0.15) && `if: ${random.chance(0.5)}`].filter(Boolean);
    count++;
    return directiveOf(given.length > 0 ? `@defer(${given.join(', ')})` : '@defer');
  };
  const wrap = (selection) => ({
    kind: Kind.INLINE_FRAGMENT, directives: [nextDirective()], selectionSet: { kind: Kind.SELECTION_SET, selections: [selection] },
  });
  const defer = (selection) => {
    if (count >= MAX_DEFERS || !random.chance(rate)) return [selection];
    if (selection.kind === Kind.FIELD) return [wrap(selection)];
    return [{ ...selection, directives: [...selection.directives, nextDirective()] }];
  };
  // The same object in two parts, each with some of its fields. A label may not be repeated, so none is copied.
  const split = (field) => {
    const below = field.selectionSet.selections;
    const [first, second] = [below.slice(0, 1), below.slice(1)].map((selections) => ({ ...field, selectionSet: { ...field.selectionSet, selections } }));
    return [random.chance(0.3) ? wrap(first) : first, wrap(second)];
  };
  const canSplit = (selection) => selection.kind === Kind.FIELD && selection.selectionSet?.selections.length > 1 && count < MAX_DEFERS;

  const types = new TypeInfo(api);
  const document = visit(parse(request.query), visitWithTypeInfo(types, {
    SelectionSet: {
      leave(set) {
        if (types.getParentType() === api.getMutationType()) return undefined;
        return { ...set, selections: set.selections.flatMap((each) => (canSplit(each) && random.chance(rate) ? split(each) : defer(each))) };
      },
    },
  }));
  return { ...request, query: print(document) };
}
